#include "train/saving/snapshot_tensors.h"

#include "base/hash.h"
#include "base/units.h"
#include "kernels/adamw.h"

namespace stagecoach {
namespace {

/// Between a tensor's name and the first word of a slice of it.
constexpr char kSliceMark = '@';

/// Visits each stored tensor of a trained parameter: its whole heading and words, and some of those with their bytes.
/// Those are this replica's share, but with `all_weights` only for the moments.
template <typename AnyParameter, typename Visit>
void for_each_stored(AnyParameter& parameter, bool all_weights, const Visit& visit) {
  const size_t first_held = parameter.share_of(parameter.replica).words.begin;
  const auto visit_part = [&](const TensorHeading& heading, Range whole, Range some, auto& storage, size_t held_from) {
    if (some.size() == 0) return;
    visit(heading, whole.size(), Range{some.begin - whole.begin, some.end - whole.begin},
          storage.bytes().subspan(float_bytes(1, some.begin - held_from), float_bytes(1, some.size())));
  };
  for (const NamedTensor& tensor : parameter.tensors) {
    const Parameter::Share own = parameter.own_part(tensor);
    visit_part({"weights/" + tensor.name, tensor.shape}, tensor.elements, all_weights ? tensor.elements : own.elements,
               parameter.value, 0);
    const Range words = parameter.moment_words(tensor);
    for (const auto& [name, moment] :
         {std::pair{"first_moment", &parameter.first_moment}, std::pair{"second_moment", &parameter.second_moment}}) {
      const TensorHeading heading = parameter.small_moments
                                        ? TensorHeading{name + ("_8bit/" + tensor.name),
                                                        {words.size() / kMomentBlockWords, kMomentBlockWords},
                                                        Dtype::kI32}
                                        : TensorHeading{name + ("/" + tensor.name), tensor.shape};
      visit_part(heading, words, own.words, *moment, first_held);
    }
  }
}

}  // namespace

std::string write_snapshot_part(const fs::path& path, std::span<const Parameter* const> parameters,
                                FunctionRef<void()> copied) {
  std::vector<TensorHeading> headings;
  std::vector<std::span<const std::byte>> contents;
  for (const Parameter* parameter : parameters) {
    for_each_stored(*parameter, false,
                    [&](const TensorHeading& whole, size_t words, Range some, std::span<const std::byte> bytes) {
                      headings.push_back(some.size() == words
                                             ? whole
                                             : TensorHeading{fmt::format("{}{}{}", whole.name, kSliceMark, some.begin),
                                                             {some.size()},
                                                             whole.dtype});
                      contents.push_back(bytes);
                    });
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

void SnapshotTensors::load(Layer& layer) {
  try {
    for (Parameter& parameter : layer.parameters()) {
      if (!parameter.trainable()) continue;
      for_each_stored(parameter, true,
                      [&](const TensorHeading& whole, size_t words, Range some, std::span<std::byte> bytes) {
                        read(whole.name, words, some, bytes);
                      });
    }
  } catch (const InputError& error) {
    throw DamagedSnapshot("{}", error.what());
  }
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
  const auto& [file_name, checksum] = manifest_.tensors.at(name);
  const SafetensorsFile& part = parts_.try_emplace(file_name, snapshot_ / file_name).first->second;
  const auto stored = part.tensors().find(name);
  if (stored == part.tensors().end() || stored->second.bytes.size() != float_bytes(1, held.size())) {
    throw InputError("{} lacks \"{}\"", part.path().string(), name);
  }
  const Range wanted_bytes{float_bytes(1, wanted.begin), float_bytes(1, wanted.end)};
  size_t at = float_bytes(1, held.begin);
  Hasher hasher;
  part.copy(stored->second, [&](std::span<const std::byte> piece) {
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
