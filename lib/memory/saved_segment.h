#pragma once

#include <array>
#include <optional>

#include "memory/checkpoint_ledger.h"

namespace stagecoach {

/// What one segment of a stage holds for a microbatch: its layers' tapes, or a checkpoint in their place.
struct SavedSegment {
  CheckpointSegment segment;
  /// Whether `MicrobatchManager::maybe_clear_activation` may clear it, and whether that has counted its bytes.
  bool may_clear = false;
  bool in_ledger = false;
  std::array<Tape, 2> tapes;
  std::optional<GradientCheckpoint> checkpoint;

  CheckpointLedger::Bytes bytes() const {
    if (checkpoint) return CheckpointLedger::Bytes::of(*checkpoint);
    const size_t kept = tapes[0].memory_bytes() + tapes[1].memory_bytes();
    return {kept, kept};
  }

  /// Replaces the tapes, if they hold anything, by a checkpoint.
  void clear() {
    if (tapes[0].input.empty()) return;
    checkpoint.emplace(segment, std::move(tapes[0].input));
    for (Tape& tape : tapes) tape.clear();
  }

  /// Turns any checkpoint back into the tapes.
  void recompute() {
    if (checkpoint) std::move(checkpoint->activations).recompute_into(tapes);
    checkpoint.reset();
  }
};

}  // namespace stagecoach
