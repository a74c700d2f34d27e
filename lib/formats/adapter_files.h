#pragma once

#include "formats/safetensors.h"
#include "model/architectures/config.h"
#include "model/model.h"

// Folders that `peft` saved.

namespace stagecoach {

/// What the names of its tensors start with.
inline constexpr std::string_view kPeftPrefix = "base_model.model.";

/// A folder's adapter_config.json.
class AdapterConfig {
 public:
  static constexpr const char* kTokensKey = "trainable_token_indices";

  explicit AdapterConfig(const fs::path& folder);

  const Config& config() const { return config_; }
  size_t rank() const { return config_.size("r", 8); }
  double alpha() const { return config_.number("lora_alpha", 8); }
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

  /// Throws an `InputError` that names any setting that changes LoRA's mathematics, or needs an altered base.
  void require_plain() const;
  /// Throws an `InputError` if `peft` would leave this tensor's module unadapted.
  void require_targeted(const std::string& tensor) const;
  /// Throws an `InputError` that names the settings that are on, unknown and not `ignored`.
  void require_known_keys(const std::vector<std::string>& ignored) const;

 private:
  fs::path folder_;
  Config config_;
};

/// An adapter that is added to a model's weights as they are read.
class MergedAdapter {
 public:
  /// Throws an `InputError` unless it is plain LoRA, and each of its tensors fits a weight of `model`.
  MergedAdapter(const AdapterConfig& config, const Model& model);

  /// To a parameter that is F32. The sums have the same bits on any CPU, since a resume compares them.
  void add_to(Parameter& parameter, const Threads& threads) const;
  std::uint64_t fingerprint() const;
  /// Whether its tensors are those of that file.
  bool holds(const fs::path& weights) const;

 private:
  /// The stored names of a: [rank, inputs], and of b: [outputs, rank].
  struct Pair {
    std::string a;
    std::string b;
  };

  struct Rows {
    std::string stored_name;
    std::vector<Token> tokens;
  };

  std::string key_of(const std::string& name) const { return without_prefix(name, prefix_); }
  void take_rows(const AdapterConfig& config, const ModelSpec& spec, const std::string& stored_name);

  SafetensorsFile file_;
  float scale_;
  bool transposed_;
  /// The model's `optional_prefix`.
  std::string prefix_;
  /// By the name of the weight, without that.
  std::map<std::string, Pair> pairs_;
  std::map<std::string, Rows> rows_;
};

}  // namespace stagecoach
