#pragma once

#include <regex>

#include "formats/safetensors.h"
#include "hub/hub.h"
#include "model/architectures/config.h"
#include "model/options.h"

namespace stagecoach {

/// Whether an adapter's tensor belongs to the parts of a vision-language model that read images or sound.
bool is_of_vision(std::string_view tensor);

/// The folder of the adapter that the user names, which is downloaded if that is a name on the hub.
fs::path find_adapter(const fs::path& name, const HubProgress& progress);

/// The adapter_config.json of a folder that `peft` saved.
class AdapterConfig {
 public:
  static constexpr const char* kTokensKey = "trainable_token_indices";

  explicit AdapterConfig(const fs::path& folder);

  const Config& config() const { return config_; }
  size_t rank() const { return config_.size("r", 8); }
  double alpha() const { return config_.number("lora_alpha", 8); }
  /// Of one module or parameter, by its name in `peft`.
  LoraSize size_for(const std::string& name) const;
  bool uses_dora() const { return config_.has("use_dora"); }
  bool keeps_tied() const { return config_.has("ensure_weight_tying"); }
  /// Whether "modules_to_save" has the module trained whole.
  bool saves(const std::string& module) const;
  bool targets_parameter(const std::string& name) const;
  /// Before release 0.19, `peft` took an expert's outputs for its inputs.
  bool swaps_expert_sides() const;
  /// As `--lora-targets` would name them.
  std::vector<std::string> targets() const;
  /// Whether it also holds a classifier's head, in full.
  bool classifies() const { return config_.text("task_type", "") == "SEQ_CLS"; }
  /// Whether a tensor of it belongs to that head.
  bool is_of_head(std::string_view tensor) const;
  bool trains_tokens() const { return config_.has(kTokensKey); }
  /// Those whose rows the tensor of that name holds, in order. Without a name, those of the first table that has any.
  std::vector<Token> tokens_of(std::string_view tensor = {}) const;
  /// A path or a name on the hub, and its revision there. Each is empty if it is not given.
  std::string base() const { return config_.text("base_model_name_or_path", ""); }
  std::string revision() const { return config_.text("revision", ""); }
  /// The commit that the adapter names, if `model` is its base on the hub.
  std::string commit_of(const std::string& model) const;
  /// Throws an `InputError` if the weights are there only as a pickle.
  fs::path weights_path() const;

  /// Throws an `InputError` that names any setting that is not implemented, or needs an altered base.
  void require_implemented() const;
  /// Throws an `InputError` if `peft` would leave this module unadapted.
  void require_targeted(const std::string& module) const;
  /// Throws an `InputError` that names the settings that are on, unknown and not `ignored`.
  void require_known_keys(const std::vector<std::string>& ignored) const;

 private:
  /// The keys of "rank_pattern" or "alpha_pattern", in order.
  using Patterns = std::vector<std::pair<std::string, std::regex>>;
  Patterns patterns_in(const std::string& key) const;

  fs::path folder_;
  Config config_;
  Patterns rank_patterns_;
  Patterns alpha_patterns_;
};

}  // namespace stagecoach
