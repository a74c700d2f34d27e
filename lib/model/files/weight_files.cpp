#include "model/files/weight_files.h"

#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/text_reader.h"
#include "model/architectures/config.h"
#include "model/files/file_names.h"

namespace stagecoach {
namespace {

/// Starting from random weights beside weights that we cannot read would surprise their owner.
void refuse_other_weights(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const std::string extension = extension_of(name);
    if (name.starts_with("pytorch_model") || extension == ".safetensors" || extension == ".gguf" ||
        extension == ".h5" || extension == ".msgpack" || extension == ".pth") {
      throw InputError(
          "{} holds {}, but no model.safetensors or model.safetensors.index.json. Save the weights as safetensors, or "
          "train from random weights with --from-scratch.",
          folder.string(), name);
    }
  }
}

/// Whether a run would load an adapter's tensor. Only the modules of blocks have a number in their names.
bool is_adapted(std::string_view tensor, const LoraSettings& lora) {
  const std::string_view module = tensor.substr(0, tensor.rfind(".lora_"));
  return module != tensor && module.find_first_of("0123456789") != std::string_view::npos && lora.adapts(module);
}

}  // namespace

std::optional<WeightFiles> WeightFiles::of_model(const fs::path& folder) {
  if (const fs::path single = folder / kWeightsFile; is_there(single)) {
    WeightFiles weights(single);
    weights.files_.emplace_back(single);
    return weights;
  }
  if (const fs::path index = folder / kIndexFile; is_there(index)) {
    WeightFiles weights(index);
    for (const std::string& shard : shards_in(index)) weights.files_.emplace_back(folder / shard);
    return weights;
  }
  refuse_other_weights(folder);
  return std::nullopt;
}

WeightFiles WeightFiles::of_adapter(const fs::path& folder, const LoraSettings& lora) {
  const fs::path path = folder / "adapter_config.json";
  const Config config(read_text(path, kMiB), path.string());
  if (config.size("r", 8) != lora.rank) config.refuse("r", fmt::format("--lora-rank is {}", lora.rank));
  if (config.number("lora_alpha", 8) != lora.alpha) {
    config.refuse("lora_alpha", fmt::format("--lora-alpha is {}", lora.alpha));
  }
  for (const char* key : {"use_rslora", "use_dora", "rank_pattern", "alpha_pattern", "modules_to_save", "lora_bias"}) {
    if (config.has(key)) config.refuse(key, "only plain LoRA is implemented");
  }
  WeightFiles weights(folder / "adapter_model.safetensors");
  for (const auto& [name, tensor] : weights.files_.emplace_back(weights.origin_).tensors()) {
    if (is_adapted(name, lora)) continue;
    throw InputError(
        "{} holds \"{}\", which this run would leave out. Give --lora-targets all of the adapter's modules; only the "
        "blocks' linear layers can be adapted.",
        weights.origin_.string(), name);
  }
  return weights;
}

Dtype WeightFiles::matrix_dtype() const {
  std::set<Dtype> used;
  for (const SafetensorsFile& file : files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      if (tensor.shape.size() == 2 && tensor.dtype) used.insert(*tensor.dtype);
    }
  }
  return used.size() == 1 ? *used.begin() : Dtype::kF32;
}

std::uint64_t WeightFiles::fingerprint() const {
  Hasher hasher;
  std::vector<std::byte> start;
  for (const SafetensorsFile& file : files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      if (!tensor.dtype) continue;
      start.resize(std::min<size_t>(tensor.bytes.size(), 64 * kKiB));
      file.read(tensor, *tensor.dtype, start);
      hasher.add(std::as_bytes(std::span(name)));
      hasher.add(std::as_bytes(std::span(tensor.shape)));
      hasher.add(start);
    }
  }
  return hasher.value();
}

WeightFiles::Found WeightFiles::find(const ModelSpec& spec, const NamedTensor& tensor) const {
  std::vector<std::string> names{tensor.name};
  if (tensor.name.starts_with(spec.body_prefix)) names.push_back(tensor.name.substr(spec.body_prefix.size()));
  if (spec.tied && names.back() == spec.token_table + ".weight") names.push_back(spec.head + ".weight");
  for (const std::string& name : names) {
    for (const SafetensorsFile& file : files_) {
      const auto entry = file.tensors().find(name);
      if (entry == file.tensors().end()) continue;
      const StoredTensor& stored = entry->second;
      if (!stored.dtype) {
        throw InputError("{}: \"{}\" is {}. Weights must be F32, F16 or BF16.", file.path().string(), name,
                         stored.dtype_name);
      }
      if (stored.shape != tensor.shape) {
        throw InputError("{}: \"{}\" is {}, but config.json asks for {}.", file.path().string(), name,
                         format_shape(stored.shape), format_shape(tensor.shape));
      }
      return {&file, &stored};
    }
  }
  throw InputError("{} lacks the tensor \"{}\". {}", origin_.string(), tensor.name,
                   tensor.name.find(".lora_") == std::string::npos
                       ? "Do the weights belong to this config?"
                       : "Give the adapter's own base model, and its targets in --lora-targets.");
}

void WeightFiles::check(const ModelSpec& spec, const Parameter& parameter) const {
  for (const NamedTensor& tensor : parameter.tensors) find(spec, tensor);
}

void WeightFiles::load(const ModelSpec& spec, Parameter& parameter) const {
  for (const NamedTensor& tensor : parameter.tensors) {
    const auto [file, stored] = find(spec, tensor);
    file->read(*stored, parameter.shape.dtype, bytes_of(parameter.value, tensor));
  }
}

}  // namespace stagecoach
