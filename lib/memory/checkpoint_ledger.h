#pragma once

#include "memory/checkpointed_activation.h"

namespace stagecoach {

/// What one segment of a stage has held, over all its microbatches in flight, and what recomputing it cost.
struct CheckpointLedger {
  struct Bytes {
    size_t kept = 0;
    /// What it would have been without a checkpoint.
    size_t full = 0;

    static Bytes of(const GradientCheckpoint& checkpoint) {
      return {static_cast<size_t>(checkpoint.memory_usage_mb * kMiB), checkpoint.activations.full_memory_bytes()};
    }
  };

  Range layers;
  bool checkpointed = false;
  Bytes held{};
  Bytes peak{};
  size_t recomputations = 0;
  double recompute_seconds = 0;
  /// From each checkpoint's making to its recomputation, added up.
  double held_seconds = 0;

  double mean_held_seconds() const { return ratio(held_seconds, recomputations); }

  void hold(Bytes bytes) {
    held = {held.kept + bytes.kept, held.full + bytes.full};
    if (held.full > peak.full) peak = held;
  }
  void release(Bytes bytes) { held = {held.kept - bytes.kept, held.full - bytes.full}; }
};

}  // namespace stagecoach
