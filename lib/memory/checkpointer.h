#pragma once

#include <vector>

#include "base/units.h"
#include "memory/saved_segment.h"

namespace stagecoach {

/// Owns the life of a stage's checkpoints: it makes each, recomputes from it, and keeps the accounts.
class Checkpointer {
 public:
  /// A ledger for each of the stage's segments, in order, which says whether that one is checkpointed.
  explicit Checkpointer(std::vector<CheckpointLedger> ledgers) : ledgers_(std::move(ledgers)) {}

  void after_forward(size_t segment, SavedSegment& saved) {
    CheckpointLedger& ledger = ledgers_[segment];
    if (ledger.checkpointed) saved.clear();
    ledger.hold(saved.bytes());
  }

  void before_backward(size_t segment, SavedSegment& saved) {
    CheckpointLedger& ledger = ledgers_[segment];
    ledger.release(saved.bytes());
    if (!saved.checkpoint) return;
    ledger.held_seconds += steady_seconds() - saved.checkpoint->timestamp;
    const Stopwatch watch;
    saved.recompute();
    ledger.recompute_seconds += watch.seconds();
    ++ledger.recomputations;
  }

  const std::vector<CheckpointLedger>& ledgers() const { return ledgers_; }

 private:
  std::vector<CheckpointLedger> ledgers_;
};

}  // namespace stagecoach
