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
inline constexpr std::string_view kChatTemplateFile = "chat_template.jinja";
/// Where a vision-language model's processor keeps the template.
inline constexpr std::string_view kProcessorTemplateFile = "chat_template.json";
/// Holds NAME.jinja for each template but the default.
inline constexpr std::string_view kNamedTemplatesFolder = "additional_chat_templates";
/// sentence-transformers' list of a model's modules, and its settings for the transformer and for the whole model.
inline constexpr std::string_view kModulesFile = "modules.json";
inline constexpr std::string_view kTransformerSettingsFile = "sentence_bert_config.json";
inline constexpr std::string_view kSentenceSettingsFile = "config_sentence_transformers.json";
/// What Stagecoach records beside the weights that it writes.
inline constexpr std::string_view kRecordFile = "stagecoach.json";

/// Whether `folder / name` is an entry of `folder` itself, with a name that is safe to print.
bool is_plain_file_name(std::string_view name);

/// The tokenizer, chat template and generation files that a model may have beside its config and weights.
std::span<const std::string_view> companion_files();
/// The same for how a vision-language model reads images.
std::span<const std::string_view> processor_files();

/// One entry of a modules.json.
struct SentenceModule {
  /// The class, such as "Pooling". It is whole unless it is one of sentence-transformers' own.
  std::string type;
  /// Empty for the model's own.
  std::string folder;
};
/// Empty if the folder lists none. A module that lies anywhere but in a subfolder is an `InputError`.
std::vector<SentenceModule> sentence_modules_in(const fs::path& folder);
/// The further files that its modules may have, relative to it.
std::vector<std::string> module_files_in(const fs::path& folder, bool with_weights);

/// The chat templates that `folder` has beside its default one, relative to it.
std::vector<fs::path> further_templates_in(const fs::path& folder);

/// Whether `path` is, by any name or link, a file that a model or an adapter in `folder` is read from, or would be.
bool is_model_file(const fs::path& folder, const fs::path& path);

/// The shards that an index names, sorted and once each. Any but a plain `*.safetensors` name is an `InputError`.
std::vector<std::string> shards_in(const fs::path& index);

/// A file in `folder`, or one folder down, that looks like weights of any format and is not among `data`.
std::optional<fs::path> other_weights_in(const fs::path& folder, const std::vector<fs::path>& data);

/// A tensor's name without what `torch.compile`, DDP and FSDP add to it.
std::string unwrapped_name(std::string_view name);

}  // namespace stagecoach
