#pragma once

#include <future>
#include <optional>
#include <string>

#include "base/file.h"

namespace stagecoach {

/// Decides, on rank 0, when older snapshots may go: once a step has gone well from the newest one's weights.
class SnapshotKeeper {
 public:
  /// An empty `run` has no snapshots.
  SnapshotKeeper(fs::path run, size_t keep) : run_(std::move(run)), keep_(keep) {}

  /// The weights are now those of the newest snapshot, which was just saved or loaded.
  void reach_snapshot() { on_trial_ = true; }
  /// That step's snapshot stays, however old it becomes.
  void protect(size_t step) { best_step_ = step; }
  /// They gave a finite loss and gradient, or the launch ends with a finite loss.
  /// The older ones go in the background.
  void approve();
  /// Waits for that.
  void settle();
  /// Some weights were not finite. Sets the newest snapshot aside if they were its own, and says how to go on.
  std::string reject();

 private:
  fs::path run_;
  size_t keep_;
  bool on_trial_ = false;
  std::optional<size_t> best_step_;
  std::future<void> pruning_;
};

}  // namespace stagecoach
