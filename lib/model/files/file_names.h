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

/// Whether `folder / name` is an entry of `folder` itself, with a name that is safe to print.
bool is_plain_file_name(std::string_view name);

/// The tokenizer, chat template and generation files that a model may have beside its config and weights.
std::span<const std::string_view> companion_files();

/// The shards that an index names, sorted and once each. Any but a plain `*.safetensors` name is an `InputError`.
std::vector<std::string> shards_in(const fs::path& index);

}  // namespace stagecoach
