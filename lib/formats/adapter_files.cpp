#include "formats/adapter_files.h"

#include <array>
#include <cmath>
#include <regex>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "base/units.h"
#include "hub/file_names.h"
#include "hub/model_id.h"
#include "kernels/rows.h"
#include "model/architectures/unused_keys.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {
namespace {

constexpr std::array kHeadModules{"classifier", "pre_classifier", "pooler", "head", "score"};

constexpr std::string_view kOtherMathematics =
    "use_dora rank_pattern alpha_pattern modules_to_save lora_bias alora_invocation_tokens layer_replication "
    "target_parameters use_qalora arrow_config megatron_config loftq_config";

/// Those that are used, and those that matter only with one of the above or while an adapter is made.
constexpr std::string_view kKnownAdapterKeys =
    "peft_type r lora_alpha use_rslora bias init_lora_weights base_model_name_or_path revision target_modules "
    "exclude_modules layers_to_transform layers_pattern lora_dropout task_type inference_mode auto_mapping "
    "peft_version "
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
  constexpr size_t kLongestMatched = 2000;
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

AdapterConfig::AdapterConfig(const fs::path& folder)
    : folder_(folder), config_(read_text(folder / kAdapterConfigFile, kMiB), (folder / kAdapterConfigFile).string()) {}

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
    if (tensor.find(".lora_") == std::string::npos) continue;
    const std::string module = module_of(unwrapped_name(tensor));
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

void AdapterConfig::require_plain() const {
  constexpr std::string_view kOnlyPlain =
      "only plain LoRA is implemented. Merge the adapter with `peft`, and name that model";
  if (config_.text("peft_type", "LORA") != "LORA") config_.refuse("peft_type", kOnlyPlain);
  if (config_.text("bias", "none") != "none") config_.refuse("bias", kOnlyPlain);
  for (const std::string_view key : split(kOtherMathematics, ' ')) {
    const auto is_head = [](const std::string& module) { return std::ranges::count(kHeadModules, module) > 0; };
    if (key == "modules_to_save" && classifies() && std::ranges::all_of(config_.items(std::string(key)), is_head)) {
      continue;
    }
    if (config_.has(std::string(key))) config_.refuse(std::string(key), kOnlyPlain);
  }
  constexpr std::array kLeaveBaseAlone{"true", "false", "gaussian", "eva", "orthogonal"};
  for (const std::string& start : config_.items("init_lora_weights")) {
    if (std::ranges::count(kLeaveBaseAlone, lower_case(start)) > 0) continue;
    config_.refuse("init_lora_weights",
                   "such an adapter belongs to an altered base model. Save it with `peft`'s "
                   "path_initial_model_for_weight_conversion, or merge it there");
  }
}

void AdapterConfig::require_targeted(const std::string& tensor) const {
  const std::string module = module_of(tensor);
  const std::string reason = fmt::format("the adapter has tensors for {:.120}, which that leaves out", module);
  if (config_.has("target_modules") && !selects(config_, "target_modules", module)) {
    config_.refuse("target_modules", reason);
  }
  if (selects(config_, "exclude_modules", module)) config_.refuse("exclude_modules", reason);
  const std::vector<std::string> blocks = config_.items("layers_to_transform");
  const auto is_its_block = [&](const std::string& block) {
    return module.find("." + block + ".") != std::string::npos;
  };
  if (!blocks.empty() && std::ranges::none_of(blocks, is_its_block)) config_.refuse("layers_to_transform", reason);
}

void AdapterConfig::require_known_keys(const std::vector<std::string>& ignored) const {
  std::vector<std::string> keys = config_.unread_keys();
  std::erase_if(keys, [&](const std::string& key) {
    return std::ranges::count(split(kKnownAdapterKeys, ' '), key) > 0 || !config_.has(key);
  });
  require_ignored(keys, ignored, config_.origin() + " sets",
                  "which Stagecoach does not know, and which may change the results");
}

MergedAdapter::MergedAdapter(const AdapterConfig& config, const Model& model)
    : file_((config.require_plain(), config.weights_path())),
      transposed_(model.spec().transposed_weights),
      prefix_(model.spec().optional_prefix()) {
  const size_t rank = config.rank();
  const auto divisor = static_cast<double>(rank);
  scale_ = static_cast<float>(config.alpha() / (config.config().has("use_rslora") ? std::sqrt(divisor) : divisor));

  std::map<std::string, std::vector<size_t>> weights;
  for (const auto& layer : model.layers({1, model.layers().size() - 1})) {
    for (const Parameter& parameter : layer->parameters()) {
      for (const NamedTensor& tensor : parameter.tensors) weights[key_of(tensor.name)] = tensor.shape;
    }
  }
  for (const auto& [stored_name, stored] : file_.tensors()) {
    const std::string name = unwrapped_name(stored_name);
    if (name.ends_with(kTrainedRowsSuffix) && config.trains_tokens()) {
      take_rows(config, model.spec(), stored_name);
      continue;
    }
    if (config.is_of_head(name)) continue;
    const bool is_a = name.ends_with(".lora_A.weight");
    const auto weight = weights.find(key_of(module_of(name)) + ".weight");
    if ((!is_a && !name.ends_with(".lora_B.weight")) || weight == weights.end() || weight->second.size() != 2) {
      throw InputError(
          "{} holds {}, which belongs to no linear layer of the model's blocks. Merge the adapter with `peft`.",
          file_.path().string(), quote_some({stored_name}));
    }
    config.require_targeted(name);
    const size_t inputs = weight->second[transposed_ ? 0 : 1];
    const size_t outputs = weight->second[transposed_ ? 1 : 0];
    const std::vector<size_t> shape = is_a ? std::vector{rank, inputs} : std::vector{outputs, rank};
    if (stored.shape != shape || !stored.dtype) {
      throw InputError("{}: {} is {} {}, but its \"r\" and the model ask for floats of {}.", file_.path().string(),
                       quote_some({stored_name}), stored.dtype_name, format_shape(stored.shape), format_shape(shape));
    }
    (is_a ? pairs_[weight->first].a : pairs_[weight->first].b) = stored_name;
  }
  if (config.trains_tokens() && rows_.empty()) {
    config.config().refuse(AdapterConfig::kTokensKey, "the adapter holds no such rows");
  }
  if (pairs_.empty()) throw InputError("{} holds no tensor. Save the adapter again.", file_.path().string());
  for (const auto& [weight, pair] : pairs_) {
    if (!pair.a.empty() && !pair.b.empty()) continue;
    throw InputError("{} has only one of lora_A and lora_B for \"{}\".", file_.path().string(), weight);
  }
}

void MergedAdapter::take_rows(const AdapterConfig& config, const ModelSpec& spec, const std::string& stored_name) {
  const std::string name = unwrapped_name(stored_name);
  const std::string module = module_of(name);
  // `peft` ties the head's rows to the embedding's.
  if (spec.tied && module == spec.head) return;
  const std::vector<Token> tokens = config.tokens_of(name);
  const StoredTensor& stored = file_.tensors().at(stored_name);
  const bool known =
      std::ranges::all_of(tokens, [&](Token token) { return static_cast<size_t>(token) < spec.vocab_size; });
  if ((module != spec.head && module != spec.body_prefix + spec.token_table) || !known || !stored.dtype ||
      stored.shape != std::vector{tokens.size(), spec.width}) {
    config.config().refuse(AdapterConfig::kTokensKey,
                           fmt::format("{} does not fit that and the model", quote_some({stored_name})));
  }
  rows_[key_of(module) + ".weight"] = {stored_name, tokens};
}

void MergedAdapter::add_to(Parameter& parameter, const Threads& threads) const {
  const auto read = [&](const std::string& name, bool flip) {
    const StoredTensor& stored = file_.tensors().at(name);
    Tensor floats({stored.shape[0], stored.shape[1]});
    file_.read(stored, Dtype::kF32, floats.bytes());
    if (!flip) return floats;
    Tensor flipped({floats.cols(), floats.rows()});
    transpose_words(floats.matrix(), flipped.matrix());
    return flipped;
  };
  for (const NamedTensor& tensor : parameter.tensors) {
    if (const auto rows = rows_.find(key_of(tensor.name)); rows != rows_.end()) {
      replace_rows(rows->second.tokens, read(rows->second.stored_name, false).matrix(), tensor.rows_before,
                   parameter.value.matrix());
    }
    const auto pair = pairs_.find(key_of(tensor.name));
    if (pair == pairs_.end()) continue;
    const Tensor a = read(pair->second.a, transposed_);
    const Tensor b = read(pair->second.b, transposed_);
    const Matrix weight{&parameter.value.floats()[tensor.elements.begin], tensor.shape[0], tensor.shape[1]};
    add_portable_product(threads, (transposed_ ? a : b).matrix(), (transposed_ ? b : a).matrix(), scale_, weight);
  }
}

std::uint64_t MergedAdapter::fingerprint() const {
  return hash_text(fmt::format("{} {}", file_checksum(file_.path()), scale_));
}

bool MergedAdapter::holds(const fs::path& weights) const {
  return file_checksum(file_.path()) == file_checksum(weights);
}

}  // namespace stagecoach
