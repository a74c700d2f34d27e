#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

// Which files make up a Hugging Face folder.

namespace stagecoach {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kTokenizerFile = "tokenizer.json";
inline constexpr std::string_view kWeightsFile = "model.safetensors";
inline constexpr std::string_view kIndexFile = "model.safetensors.index.json";
inline constexpr std::string_view kAdapterConfigFile = "adapter_config.json";
inline constexpr std::string_view kAdapterWeightsFile = "adapter_model.safetensors";

/// Whether `folder / name` is an entry of `folder` itself, with a name that is safe to print.
bool is_plain_file_name(std::string_view name);

/// The tokenizer, chat template and generation files that a model may have beside its config and weights.
std::span<const std::string_view> companion_files();
/// The same for how a vision-language model reads images.
std::span<const std::string_view> processor_files();

/// The shards that an index names, sorted and once each. Any but a plain `*.safetensors` name is an `InputError`.
std::vector<std::string> shards_in(const fs::path& index);

/// A file in `folder`, or one folder down, that looks like weights of any format and is not among `data`.
std::optional<fs::path> other_weights_in(const fs::path& folder, const std::vector<fs::path>& data);

/// A tensor's name without what `torch.compile`, DDP and FSDP add to it.
std::string unwrapped_name(std::string_view name);

}  // namespace stagecoach
