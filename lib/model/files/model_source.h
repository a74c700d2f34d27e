#pragma once

#include "model/files/weight_files.h"
#include "model/hub/hub.h"

namespace stagecoach {

/// What `--model` names: a folder, a preset or a model on the hub.
struct ModelSource {
  /// As the user gave it.
  std::string name;
  /// Empty for a preset.
  fs::path folder;
  std::string config_text;
  /// The config's name in messages.
  std::string config_origin;
  ModelSpec spec;
  /// Without them the weights are random.
  std::optional<WeightFiles> weights;
  /// Without them a LoRA adapter starts afresh.
  std::optional<WeightFiles> adapter;

  /// Downloads what `files` asks for if `name` is on the hub. Weights are opened only for `HubFiles::kAll`.
  static ModelSource find(const std::string& name, HubFiles files, const HubProgress& progress);

  /// The longest sequence that the model can take.
  size_t most_positions() const { return std::min(spec.positions, spec.sliding_window.value_or(spec.positions)); }
  /// Throws an `InputError` that starts with `what` if a sequence of `length` is too long.
  void require_positions(size_t length, std::string_view what) const;
  Dtype frozen_dtype() const { return weights ? weights->matrix_dtype() : spec.stored_dtype; }
  /// Of the config's contents, however they are laid out.
  std::uint64_t config_fingerprint() const;
  /// Of the config and a sample of the weights.
  std::uint64_t fingerprint() const;

  /// Throws an `InputError` unless the files hold every tensor of `model`.
  void check(const Model& model) const;
  /// Allocates the layer's parameters, and reads or draws their first values.
  void load(Layer& layer, const Workspace& workspace, std::uint64_t seed) const;
};

}  // namespace stagecoach
