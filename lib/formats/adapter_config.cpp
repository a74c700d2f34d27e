#include "formats/adapter_config.h"

#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "base/units.h"
#include "hub/file_names.h"
#include "hub/model_id.h"
#include "hub/path_or_id.h"
#include "model/architectures/unused_keys.h"
#include "model/layers/adapter.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {
namespace {

/// `std::regex` needs stack for each character.
constexpr size_t kLongestMatched = 2000;

constexpr std::array kHeadModules{"classifier", "pre_classifier", "pooler", "head", "score"};

constexpr std::string_view kOtherMathematics =
    "lora_bias alora_invocation_tokens layer_replication use_qalora arrow_config megatron_config loftq_config";

/// Those that are used, and those that matter only with one of the above or while an adapter is made.
constexpr std::string_view kKnownAdapterKeys =
    "peft_type r lora_alpha use_rslora bias init_lora_weights base_model_name_or_path revision target_modules "
    "exclude_modules layers_to_transform layers_pattern lora_dropout task_type inference_mode auto_mapping "
    "peft_version use_dora modules_to_save target_parameters "
    "fan_in_fan_out megatron_core qalora_group_size eva_config corda_config runtime_config ensure_weight_tying "
    "unsloth_training_method unsloth_load_in_4bit";

/// "model.layers.0.mlp.up_proj", for either of its tensors.
std::string module_of(std::string_view tensor) {
  if (tensor.starts_with(kPeftPrefix)) tensor.remove_prefix(kPeftPrefix.size());
  if (tensor.ends_with(kTrainedRowsSuffix)) tensor.remove_suffix(kTrainedRowsSuffix.size());
  return std::string(tensor.substr(0, tensor.rfind(".lora_")));
}

/// As in `peft`, a list gives the ends of names, and a string is a pattern for the whole name.
bool selects(const Config& config, const std::string& key, const std::string& module) {
  if (!config.is_text(key)) return config.has(key) && LoraSettings{.targets = config.items(key)}.adapts(module);
  const std::string pattern = config.text(key, "");
  try {
    if (pattern.size() + module.size() <= kLongestMatched) {
      return pattern == "all-linear" || std::regex_match(module, std::regex(pattern));
    }
  } catch (const std::regex_error&) {
    // It is refused below.
  }
  config.refuse(key, "that pattern cannot be read here: list the modules instead");
}

}  // namespace

bool is_of_vision(std::string_view tensor) {
  constexpr std::array kParts{"vision_tower", "visual",       "multi_modal_projector",
                              "audio_tower",  "embed_vision", "embed_audio"};
  const std::vector<std::string_view> parts = split(tensor, '.');
  return std::ranges::find_first_of(parts, kParts) != parts.end();
}

fs::path find_adapter(const fs::path& name, const HubProgress& progress) {
  if (is_there(name) || !is_hub_id(name.string()) || sign_of_path(name, {"."})) return name;
  return fetch_model(name.string(), HubFiles::kAll, HubSettings::from_environment(), progress);
}

AdapterConfig::AdapterConfig(const fs::path& folder)
    : folder_(folder),
      config_(read_text(folder / kAdapterConfigFile, kMiB), (folder / kAdapterConfigFile).string()),
      rank_patterns_(patterns_in("rank_pattern")),
      alpha_patterns_(patterns_in("alpha_pattern")) {}

AdapterConfig::Patterns AdapterConfig::patterns_in(const std::string& key) const {
  Patterns patterns;
  for (const std::string& pattern : config_.keys_of(key)) {
    config_.object(key).pass_over(pattern);
    try {
      if (pattern.size() > kLongestMatched) throw std::regex_error(std::regex_constants::error_complexity);
      patterns.emplace_back(pattern, std::regex(fmt::format(R"((.*\.)?({}))", pattern)));
    } catch (const std::regex_error&) {
      config_.refuse(key, fmt::format("the pattern {} cannot be read here", quote_some({pattern})));
    }
  }
  return patterns;
}

LoraSize AdapterConfig::size_for(const std::string& name) const {
  const auto key_among = [&](const Patterns& patterns) {
    const auto found =
        std::ranges::find_if(patterns, [&](const auto& pattern) { return std::regex_match(name, pattern.second); });
    return found == patterns.end() ? "" : found->first;
  };
  LoraSize size{config_.object("rank_pattern").size(key_among(rank_patterns_), rank()),
                config_.object("alpha_pattern").number(key_among(alpha_patterns_), alpha())};
  // Its scale is alpha / sqrt(rank).
  if (config_.has("use_rslora")) size.alpha *= std::sqrt(static_cast<double>(size.rank));
  return size;
}

bool AdapterConfig::saves(const std::string& module) const {
  return std::ranges::any_of(config_.items("modules_to_save"),
                             [&](const std::string& end) { return module.ends_with(end); });
}

bool AdapterConfig::targets_parameter(const std::string& name) const {
  return LoraSettings{.targets = config_.items("target_parameters")}.names(name);
}

bool AdapterConfig::swaps_expert_sides() const {
  const std::string version = config_.text("peft_version", "0.17");
  const std::vector<std::string_view> numbers = split(version, '.');
  return numbers.size() > 1 && numbers[0] == "0" && parse_count(numbers[1]).value_or(0) < 19;
}

std::string AdapterConfig::commit_of(const std::string& model) const {
  return model == base() && hub::is_commit(revision()) ? revision() : "";
}

std::vector<std::string> AdapterConfig::targets() const {
  // A pattern, or a name that the model lacks, says less than the tensors do.
  const std::vector<std::string> listed =
      config_.is_text("target_modules") ? std::vector<std::string>() : config_.items("target_modules");
  std::set<std::string> names;
  const SafetensorsFile file(weights_path());
  for (const auto& [tensor, stored] : file.tensors()) {
    // Those of a vision tower have no place in the model.
    if (tensor.find(".lora_") == std::string::npos || is_of_vision(tensor)) continue;
    const std::string module = replace_all(module_of(unwrapped_name(tensor)), kBaseLayer, "");
    const auto own =
        std::ranges::find_if(listed, [&](const std::string& name) { return module.ends_with("." + name); });
    names.insert(own != listed.end() ? *own : module.substr(module.rfind('.') + 1));
  }
  return {names.begin(), names.end()};
}

std::vector<Token> AdapterConfig::tokens_of(std::string_view tensor) const {
  std::vector<std::string> items;
  if (const std::vector<std::string> tables = config_.keys_of(kTokensKey); tables.empty()) {
    items = config_.items(kTokensKey);
  } else {
    for (const std::string& table : tables) {
      const std::vector<std::string> listed = config_.object(kTokensKey).items(table);
      if (items.empty() && (tensor.empty() || module_of(tensor).ends_with(table))) items = listed;
    }
  }
  std::vector<Token> tokens;
  for (const std::string& item : items) {
    const size_t id = parse_count(item).value_or(SIZE_MAX);
    if (id > std::numeric_limits<Token>::max()) config_.refuse(kTokensKey, "it must list ids");
    tokens.push_back(static_cast<Token>(id));
  }
  return tokens;
}

bool AdapterConfig::is_of_head(std::string_view tensor) const {
  const std::vector<std::string_view> parts = split(tensor, '.');
  return classifies() && tensor.find(".lora_") == std::string_view::npos &&
         std::ranges::find_first_of(parts, kHeadModules) != parts.end();
}

fs::path AdapterConfig::weights_path() const {
  if (!is_there(folder_ / kAdapterWeightsFile) && is_there(folder_ / "adapter_model.bin")) {
    throw InputError("{} holds adapter_model.bin, but no {}. Load the adapter in `peft`, and call `save_pretrained`.",
                     folder_.string(), kAdapterWeightsFile);
  }
  return folder_ / kAdapterWeightsFile;
}

void AdapterConfig::require_implemented() const {
  constexpr std::string_view kRemedy = "that is not implemented. Merge the adapter with `peft`, and name that model";
  if (config_.text("peft_type", "LORA") != "LORA") config_.refuse("peft_type", kRemedy);
  for (const std::string_view key : split(kOtherMathematics, ' ')) {
    if (config_.has(std::string(key))) config_.refuse(std::string(key), kRemedy);
  }
  constexpr std::array kLeaveBaseAlone{"true", "false", "gaussian", "eva", "orthogonal"};
  for (const std::string& start : config_.items("init_lora_weights")) {
    if (std::ranges::count(kLeaveBaseAlone, lower_case(start)) > 0) continue;
    config_.refuse("init_lora_weights",
                   "such an adapter belongs to an altered base model. Save it with `peft`'s "
                   "path_initial_model_for_weight_conversion, or merge it there");
  }
}

void AdapterConfig::require_targeted(const std::string& module) const {
  const std::string reason = fmt::format("the adapter has tensors for {:.120}, which that leaves out", module);
  if (config_.has("target_modules") && !selects(config_, "target_modules", module)) {
    config_.refuse("target_modules", reason);
  }
  if (selects(config_, "exclude_modules", module)) config_.refuse("exclude_modules", reason);
  const std::vector<std::string> blocks = config_.items("layers_to_transform");
  const auto is_its_block = [&](const std::string& block) {
    return module.find("." + block + ".") != std::string::npos;
  };
  const bool in_block = module.find_first_of("0123456789") != std::string::npos;
  if (!blocks.empty() && in_block && std::ranges::none_of(blocks, is_its_block)) {
    config_.refuse("layers_to_transform", reason);
  }
}

void AdapterConfig::require_known_keys(const std::vector<std::string>& ignored) const {
  std::vector<std::string> keys = config_.unread_keys();
  std::erase_if(keys, [&](const std::string& key) {
    return std::ranges::count(split(kKnownAdapterKeys, ' '), key) > 0 || !config_.has(key);
  });
  require_ignored(keys, ignored, config_.origin() + " sets",
                  "which Stagecoach does not know, and which may change the results");
}

}  // namespace stagecoach
