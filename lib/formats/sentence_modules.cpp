#include "formats/sentence_modules.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/publish.h"
#include "base/text_reader.h"
#include "hub/file_names.h"
#include "model/architectures/config.h"

namespace stagecoach {
namespace {

struct PoolingName {
  Pooling pooling;
  const char* name;
  /// The older spelling has a flag for each, and puts their results in this order.
  const char* flag;
};

constexpr std::array kPoolingNames{
    PoolingName{Pooling::kFirst, "cls", "pooling_mode_cls_token"},
    PoolingName{Pooling::kMax, "max", "pooling_mode_max_tokens"},
    PoolingName{Pooling::kMean, "mean", "pooling_mode_mean_tokens"},
    PoolingName{Pooling::kSumOverRoot, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    PoolingName{Pooling::kMeanByPosition, "weightedmean", "pooling_mode_weightedmean_tokens"},
    PoolingName{Pooling::kLast, "lasttoken", "pooling_mode_lasttoken"}};

Config settings_in(const fs::path& path) { return {read_text(path, kMiB), path.string()}; }

void require_all_read(const Config& config) {
  for (const std::string& key : config.unread_keys()) {
    if (config.has(key)) config.refuse(key, "that is not implemented");
  }
}

std::vector<Pooling> read_pooling(const Config& config, TextRules& rules) {
  std::vector<Pooling> kinds;
  for (const PoolingName& known : kPoolingNames) {
    if (config.flag(known.flag, false) && !config.has("pooling_mode")) kinds.push_back(known.pooling);
  }
  for (const std::string& name : config.items("pooling_mode")) {
    const auto* const known = std::ranges::find(kPoolingNames, name, &PoolingName::name);
    if (known == kPoolingNames.end()) config.refuse("pooling_mode", "that is not implemented");
    kinds.push_back(known->pooling);
  }
  rules.pools_prompt = config.flag("include_prompt", true);
  for (const char* key : {"word_embedding_dimension", "embedding_dimension"}) config.pass_over(key);
  require_all_read(config);
  return kinds.empty() ? std::vector{Pooling::kMean} : kinds;
}

std::string activation_class(const DenseSpec& dense) {
  if (dense.tanh) return "torch.nn.modules.activation.Tanh";
  if (!dense.activation) return "torch.nn.modules.linear.Identity";
  return *dense.activation == Activation::kRelu ? "torch.nn.modules.activation.ReLU"
                                                : "torch.nn.modules.activation.GELU";
}

DenseSpec read_dense(const Config& config, const std::string& folder, size_t inputs) {
  if (config.size("in_features", inputs) != inputs) {
    config.refuse("in_features", fmt::format("the module before it gives {}", inputs));
  }
  DenseSpec dense{folder + "/linear", config.size("out_features", inputs), config.flag("bias", true)};
  const std::string activation = config.text("activation_function", "torch.nn.Tanh");
  const std::string name = activation.starts_with("torch.nn.") ? activation.substr(activation.rfind('.') + 1) : "";
  dense.tanh = name == "Tanh";
  if (name == "ReLU" || name == "GELU") dense.activation = name == "ReLU" ? Activation::kRelu : Activation::kGeluErf;
  if (!dense.tanh && !dense.activation && name != "Identity") {
    config.refuse("activation_function", "only Identity, Tanh, ReLU and GELU are implemented");
  }
  for (const char* key : {"module_input_name", "module_output_name"}) {
    if (config.text(key, "sentence_embedding") != "sentence_embedding") config.refuse(key, "that is not implemented");
  }
  require_all_read(config);
  return dense;
}

void read_transformer_settings(const Config& config, TextRules& rules) {
  if (config.has("max_seq_length")) rules.longest = config.size("max_seq_length", 1);
  rules.lowercases = config.flag("do_lower_case", false);
  if (config.text("transformer_task", "feature-extraction") != "feature-extraction") {
    config.refuse("transformer_task", "only feature-extraction gives an embedding");
  }
  for (const std::string& modality : config.keys_of("modality_config")) {
    if (modality != "text") config.refuse("modality_config", "only plain text is implemented");
  }
  for (const char* key : {"query_length", "document_length", "query_expansion", "processing_kwargs"}) {
    if (config.has(key)) config.refuse(key, "that is not implemented");
  }
}

void read_prompts(const Config& config, TextRules& rules) {
  for (const std::string& name : config.keys_of("prompts")) {
    if (std::string text = config.object("prompts").text(name, ""); !text.empty()) {
      rules.prompts[name] = std::move(text);
    }
  }
  rules.default_prompt = config.text("default_prompt_name", "");
  if (config.has("truncate_dim")) config.refuse("truncate_dim", "that is not implemented");
}

void write_settings(const fs::path& path, const Json& settings) {
  make_folder(folder_of(path));
  publish_file(path, dump_json(settings, 2) + "\n");
}

Json pooling_settings(const std::vector<Pooling>& kinds, size_t width, const TextRules& rules) {
  Json settings{{"word_embedding_dimension", width}};
  if (!rules.pools_prompt) settings["include_prompt"] = false;
  if (std::ranges::adjacent_find(kinds, std::greater_equal()) == kinds.end()) {
    for (const PoolingName& known : kPoolingNames) settings[known.flag] = std::ranges::count(kinds, known.pooling) > 0;
    return settings;
  }
  for (const Pooling kind : kinds) {
    settings["pooling_mode"].push_back(std::ranges::find(kPoolingNames, kind, &PoolingName::pooling)->name);
  }
  return settings;
}

}  // namespace

SequenceHeadSpec read_sentence_modules(const fs::path& folder, const ModelSpec& spec, TextRules& rules) {
  const std::vector<SentenceModule> modules = sentence_modules_in(folder);
  if (modules.empty()) return {{spec.encoder ? Pooling::kMean : Pooling::kLast}};
  SequenceHeadSpec head;
  for (size_t index = 0; index < modules.size(); ++index) {
    const auto& [type, place] = modules[index];
    if (index == 0 && type == "Transformer" && place.empty() && modules.size() > 1) continue;
    if (index == 1 && type == "Pooling" && !place.empty()) {
      head.pooling = read_pooling(settings_in(folder / place / kConfigFile), rules);
    } else if (index > 1 && type == "Dense" && !place.empty() && !head.unit_length) {
      head.dense.push_back(read_dense(settings_in(folder / place / kConfigFile), place, head.outputs(spec.width)));
    } else if (index > 1 && type == "Normalize") {
      head.unit_length = true;
    } else {
      throw InputError(
          "{}: module {} is a {:.100}. Stagecoach implements a Transformer, a Pooling, any Dense modules and a "
          "Normalize, in that order.",
          (folder / kModulesFile).string(), index, type);
    }
  }
  if (const auto path = file_in(folder, kTransformerSettingsFile)) read_transformer_settings(settings_in(*path), rules);
  if (const auto path = file_in(folder, kSentenceSettingsFile)) read_prompts(settings_in(*path), rules);
  return head;
}

void write_sentence_modules(const fs::path& folder, const SequenceHeadSpec& head, size_t width,
                            const TextRules& rules) {
  Json modules = Json::array();
  const auto list = [&](const std::string& type, const std::string& place) {
    modules.push_back({{"idx", modules.size()},
                       {"name", std::to_string(modules.size())},
                       {"path", place},
                       {"type", "sentence_transformers.models." + type}});
  };
  list("Transformer", "");
  list("Pooling", "1_Pooling");
  write_settings(folder / "1_Pooling" / kConfigFile, pooling_settings(head.pooling, width, rules));
  size_t inputs = head.pooling.size() * width;
  for (const DenseSpec& dense : head.dense) {
    list("Dense", fs::path(dense.folder()).parent_path());
    write_settings(folder / dense.folder() / kConfigFile, {{"in_features", std::exchange(inputs, dense.outputs)},
                                                           {"out_features", dense.outputs},
                                                           {"bias", dense.bias},
                                                           {"activation_function", activation_class(dense)}});
  }
  if (head.unit_length) list("Normalize", fmt::format("{}_Normalize", modules.size()));
  write_settings(folder / kModulesFile, modules);
  write_settings(folder / kTransformerSettingsFile,
                 {{"max_seq_length", rules.longest}, {"do_lower_case", rules.lowercases}});
  write_settings(
      folder / kSentenceSettingsFile,
      {{"prompts", rules.prompts},
       {"default_prompt_name", rules.prompts.contains(rules.default_prompt) ? Json(rules.default_prompt) : Json()},
       {"similarity_fn_name", "cosine"}});
}

}  // namespace stagecoach
