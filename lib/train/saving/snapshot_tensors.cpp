#include "train/saving/snapshot_tensors.h"

#include <array>

#include "base/hash.h"

namespace stagecoach {
namespace {

/// A stored tensor's name is one of these prefixes, then its name in the model.
constexpr std::array<std::pair<const char*, Tensor Parameter::*>, 3> kStored{
    {{"weights/", &Parameter::value},
     {"first_moment/", &Parameter::first_moment},
     {"second_moment/", &Parameter::second_moment}}};

}  // namespace

std::string write_snapshot_part(const fs::path& path, std::span<const Parameter* const> parameters) {
  std::vector<TensorHeading> headings;
  std::vector<std::span<const std::byte>> contents;
  for (const Parameter* parameter : parameters) {
    for (const NamedTensor& tensor : parameter->tensors) {
      for (const auto& [prefix, storage] : kStored) {
        headings.push_back({prefix + tensor.name, tensor.shape});
        contents.push_back(bytes_of(parameter->*storage, tensor));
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
  file.sync();
  return lines;
}

void SnapshotTensors::load(Layer& layer) {
  try {
    for (Parameter& parameter : layer.parameters()) {
      if (!parameter.trainable()) continue;
      for (const NamedTensor& tensor : parameter.tensors) {
        for (const auto& [prefix, storage] : kStored) read(prefix + tensor.name, bytes_of(parameter.*storage, tensor));
      }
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
  if (stored == part.tensors().end() || stored->second.dtype != Dtype::kF32 ||
      stored->second.bytes.size() != into.size()) {
    throw InputError("{} lacks \"{}\"", part.path().string(), name);
  }
  part.read(stored->second, Dtype::kF32, into);
  if (to_hex(hash_bytes(into)) != checksum) {
    throw InputError("\"{}\" in {} fails its checksum", name, part.path().string());
  }
}

}  // namespace stagecoach
