#include "train/saving/snapshot_tensors.h"

#include <array>

#include "base/hash.h"
#include "kernels/adamw.h"

namespace stagecoach {
namespace {

/// Visits each stored tensor of a trained parameter, with its heading and bytes.
template <typename AnyParameter, typename Visit>
void for_each_stored(AnyParameter& parameter, const Visit& visit) {
  for (const NamedTensor& tensor : parameter.tensors) {
    visit({"weights/" + tensor.name, tensor.shape}, bytes_of(parameter.value, tensor));
    const Range words = parameter.moment_words(tensor);
    for (const auto& [name, moment] :
         {std::pair{"first_moment", &parameter.first_moment}, std::pair{"second_moment", &parameter.second_moment}}) {
      const TensorHeading heading = parameter.small_moments
                                        ? TensorHeading{name + ("_8bit/" + tensor.name),
                                                        {words.size() / kMomentBlockWords, kMomentBlockWords},
                                                        Dtype::kI32}
                                        : TensorHeading{name + ("/" + tensor.name), tensor.shape};
      visit(heading, moment->bytes().subspan(float_bytes(1, words.begin), float_bytes(1, words.size())));
    }
  }
}

}  // namespace

std::string write_snapshot_part(const fs::path& path, std::span<const Parameter* const> parameters) {
  std::vector<TensorHeading> headings;
  std::vector<std::span<const std::byte>> contents;
  for (const Parameter* parameter : parameters) {
    for_each_stored(*parameter, [&](const TensorHeading& heading, std::span<const std::byte> bytes) {
      headings.push_back(heading);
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
  file.sync();
  return lines;
}

void SnapshotTensors::load(Layer& layer) {
  try {
    for (Parameter& parameter : layer.parameters()) {
      if (!parameter.trainable()) continue;
      for_each_stored(parameter,
                      [&](const TensorHeading& heading, std::span<std::byte> bytes) { read(heading.name, bytes); });
    }
  } catch (const InputError& error) {
    throw DamagedSnapshot("{}", error.what());
  }
}

void SnapshotTensors::read(const std::string& name, std::span<std::byte> into) {
  const auto listed = manifest_.tensors.find(name);
  if (listed == manifest_.tensors.end()) throw InputError("{} lists no tensor \"{}\"", snapshot_.string(), name);
  const auto& [file_name, checksum] = listed->second;
  const SafetensorsFile& part = parts_.try_emplace(file_name, snapshot_ / file_name).first->second;
  const auto stored = part.tensors().find(name);
  if (stored == part.tensors().end() || stored->second.bytes.size() != into.size()) {
    throw InputError("{} lacks \"{}\"", part.path().string(), name);
  }
  part.read_bytes(stored->second, into);
  if (to_hex(hash_bytes(into)) != checksum) {
    throw InputError("\"{}\" in {} fails its checksum", name, part.path().string());
  }
}

}  // namespace stagecoach
