#pragma once

#include "formats/model_source.h"

namespace stagecoach {

struct ModelSettings;

/// The model, with any `lora_init` as its adapter. Its weights are opened unless it is `from_scratch`.
ModelSource open_model(const ModelSettings& settings, const HubProgress& progress);

/// Readies the model for the settings' LoRA, if any, which starts from any `lora_init`.
void prepare_for_lora(const ModelSettings& settings, ModelSource& source);

/// Which model the user named, and how it is to be adapted and held.
struct ModelSettings {
  std::string name{};
  bool from_scratch = false;
  FolderRules rules{};

  std::optional<size_t> lora_rank{};
  std::optional<double> lora_alpha{};
  std::vector<std::string> lora_targets{};
  fs::path lora_init{};
  /// As they were given: "auto", "none", or tokens. A job turns them into `token_ids`.
  std::vector<std::string> train_tokens{};
  std::vector<Token> token_ids{};

  // As in `ModelOptions`.
  size_t base_bits = 0;
  double router_loss = 0;

  /// What `find` calls.
  decltype(&open_model) open = open_model;

  std::optional<LoraSettings> lora() const;
  /// Downloads `lora_init` if it is on the hub, and takes its tokens.
  void find_starting_adapter(const HubProgress& progress);

  /// `use`, with what these settings and the model's files decide.
  ModelOptions options(const ModelSource& source, ModelOptions use) const;

  HubFiles files() const { return from_scratch ? HubFiles::kTokenizer : HubFiles::kAll; }
  /// `rules`, with the commit that `lora_init` names if they have none.
  FolderRules pinned_rules() const;
  ModelSource find(const HubProgress& progress) const { return open(*this, progress); }
};

}  // namespace stagecoach
