#include "snapshot/snapshot_tensors.h"

#include "base/hash.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// Between a tensor's name and the first word of a slice of it.
constexpr char kSliceMark = '@';

constexpr std::string_view kWeightsPrefix = "weights/";

/// Some words of a tensor that a snapshot names.
template <typename Bytes>
struct Slice {
  TensorHeading whole;
  size_t whole_words;
  Range words;
  Bytes bytes;
};

/// `own` and `some` count the parameter's words, of which `storage` holds those from `held_from` on. `own` are those of
/// `tensor`, in that `format`.
template <typename Storage>
auto slice_of(std::string name, const NamedTensor& tensor, const StateFormat& format, Range own, Range some,
              Storage& storage, size_t held_from) {
  if (tensor.elements_before() % format.block_elements != 0) throw Error("a slice of {} starts within a block", name);
  const size_t before = tensor.elements_before() / format.block_elements * format.block_words;
  const size_t blocks = ceil_div(tensor.whole_elements(), format.block_elements);
  return Slice<decltype(storage.bytes())>{
      format.is_floats() ? TensorHeading{std::move(name), tensor.whole_shape()}
                         : TensorHeading{std::move(name), {blocks, format.block_words}, Dtype::kI32},
      blocks * format.block_words,
      {before + some.begin - own.begin, before + some.end - own.begin},
      storage.bytes().subspan(float_bytes(1, some.begin - held_from), float_bytes(1, some.size()))};
}

/// Visits this replica's slice of each tensor of state that `tensor` has.
template <typename State, typename Visit>
void for_each_state(const UpdateRule& rule, State& state, const NamedTensor& tensor, const Visit& visit) {
  const StateFormat& format = state.sharding.format();
  const Range words = state.sharding.words_of(tensor);
  const Range own = state.sharding.part_in(state.own, tensor).words;
  for (size_t index = 0; index < rule.state_names.size() && own.size() > 0; ++index) {
    const std::string name = fmt::format("{}{}/{}", rule.state_names[index], format.suffix, tensor.name);
    visit(slice_of(name, tensor, format, words, own, state.tensors[index], state.own.words.begin));
  }
}

void as_damage(FunctionRef<void()> reading) {
  try {
    reading();
  } catch (const InputError& error) {
    throw DamagedSnapshot("{}", error.what());
  }
}

}  // namespace

std::string write_snapshot_part(const fs::path& path, std::span<Layer* const> layers, const Optimizer& optimizer,
                                FunctionRef<void()> copied) {
  std::vector<TensorHeading> headings;
  std::vector<std::span<const std::byte>> contents;
  const auto add = [&](const auto& slice) {
    const TensorHeading part{fmt::format("{}{}{}", slice.whole.name, kSliceMark, slice.words.begin),
                             {slice.words.size()},
                             slice.whole.dtype};
    headings.push_back(slice.words.size() == slice.whole_words ? slice.whole : part);
    contents.push_back(slice.bytes);
  };
  for (const Layer* layer : layers) {
    for (const ParameterState& state : optimizer.states(*layer)) {
      for (const NamedTensor& tensor : state.parameter->tensors) {
        const Range own = state.sharding.part_in(state.own, tensor).elements;
        if (own.size() == 0) continue;
        add(slice_of(std::string(kWeightsPrefix) + tensor.name, tensor, {}, tensor.elements, own,
                     state.parameter->value, 0));
        for_each_state(optimizer.rule(), state, tensor, add);
      }
    }
  }

  File file = File::create(path);
  file.append(safetensors_header(headings));
  std::string lines;
  for (size_t index = 0; index < contents.size(); ++index) {
    file.append(contents[index]);
    lines += fmt::format("{} {}\n", headings[index].name, to_hex(hash_bytes(contents[index])));
  }
  copied();
  file.sync();
  return lines;
}

void SnapshotTensors::load_weights(Layer& layer) {
  for (Parameter& parameter : layer.parameters()) {
    if (!parameter.trainable()) continue;
    for (const NamedTensor& tensor : parameter.tensors) {
      const Range words{tensor.elements_before(), tensor.elements_before() + tensor.elements.size()};
      as_damage([&] {
        read(std::string(kWeightsPrefix) + tensor.name, tensor.whole_elements(), words,
             bytes_of(parameter.value, tensor));
      });
    }
  }
}

void SnapshotTensors::load_state(const Layer& layer, Optimizer& optimizer) {
  for (ParameterState& state : optimizer.states(layer)) {
    for (const NamedTensor& tensor : state.parameter->tensors) {
      for_each_state(optimizer.rule(), state, tensor, [&](const auto& slice) {
        as_damage([&] { read(slice.whole.name, slice.whole_words, slice.words, slice.bytes); });
      });
    }
  }
}

void SnapshotTensors::check_state() {
  for (const auto& entry : manifest_.tensors) {
    const std::string& name = entry.first;
    if (name.starts_with(kWeightsPrefix)) continue;
    as_damage([&] { read_slice(name, {0, find(name).bytes.size() / sizeof(float)}, {}, {}); });
  }
}

const StoredTensor& SnapshotTensors::find(const std::string& name) {
  const std::string& file_name = manifest_.tensors.at(name).file;
  const SafetensorsFile& part = parts_.try_emplace(file_name, snapshot_ / file_name).first->second;
  if (!part.tensors().contains(name)) throw InputError("{} lacks \"{}\"", part.path().string(), name);
  return part.tensors().at(name);
}

void SnapshotTensors::read(const std::string& name, size_t words, Range wanted, std::span<std::byte> into) {
  if (manifest_.tensors.contains(name)) return read_slice(name, {0, words}, wanted, into);
  const std::string prefix = name + kSliceMark;
  std::map<size_t, std::string> slices;
  for (auto entry = manifest_.tensors.lower_bound(prefix);
       entry != manifest_.tensors.end() && entry->first.starts_with(prefix); ++entry) {
    slices[parse_count(entry->first.substr(prefix.size())).value_or(0)] = entry->first;
  }
  if (!slices.contains(0)) throw InputError("{} lists no tensor \"{}\"", snapshot_.string(), name);
  size_t end = words;
  for (auto slice = slices.rbegin(); slice != slices.rend(); end = (slice++)->first) {
    const Range held{slice->first, end};
    if (common_part(held, wanted).size() > 0) read_slice(slice->second, held, wanted, into);
  }
}

void SnapshotTensors::read_slice(const std::string& name, Range held, Range wanted, std::span<std::byte> into) {
  const StoredTensor& stored = find(name);
  const auto& [file_name, checksum] = manifest_.tensors.at(name);
  const SafetensorsFile& part = parts_.at(file_name);
  if (stored.bytes.size() != float_bytes(1, held.size())) {
    throw InputError("\"{}\" in {} has the wrong size", name, part.path().string());
  }
  const Range wanted_bytes{float_bytes(1, wanted.begin), float_bytes(1, wanted.end)};
  size_t at = float_bytes(1, held.begin);
  Hasher hasher;
  part.copy(stored, [&](std::span<const std::byte> piece) {
    hasher.add(piece);
    if (const Range some = common_part({at, at + piece.size()}, wanted_bytes); some.size() > 0) {
      std::ranges::copy(piece.subspan(some.begin - at, some.size()), &into[some.begin - wanted_bytes.begin]);
    }
    at += piece.size();
  });
  if (to_hex(hasher.value()) != checksum) {
    throw InputError("\"{}\" in {} fails its checksum", name, part.path().string());
  }
}

}  // namespace stagecoach
