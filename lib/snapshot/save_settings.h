#pragma once

#include "snapshot/manifest.h"

namespace stagecoach {

/// Where and when a run saves, and whether it goes on from what is there.
struct SaveSettings {
  /// The run's folder. Empty only with `no_save`, once a run has started.
  fs::path out;
  bool no_save = false;
  /// Of the saved model. Absent for float32.
  std::optional<Dtype> dtype;
  /// In steps. 0 turns snapshots off; if absent, they go by time.
  std::optional<size_t> every;
  size_t keep = 2;
  bool keep_best = false;
  bool resume = false;
  bool change_optimizer = false;
  /// As `RunState::first_format`, which a resume sets it to.
  int first_format = kSnapshotFormat;

  bool snapshots() const { return !out.empty() && every != 0; }
  Dtype model_dtype() const { return dtype.value_or(Dtype::kF32); }
};

}  // namespace stagecoach
