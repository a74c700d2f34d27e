#include "snapshot/snapshot_keeper.h"

#include <fmt/core.h>

#include <utility>

#include "base/background.h"
#include "snapshot/snapshot_folder.h"

namespace stagecoach {

void SnapshotKeeper::approve() {
  if (!std::exchange(on_trial_, false) || run_.empty()) return;
  settle();
  pruning_ = in_background([run = run_, keep = keep_, best = best_step_] { prune_snapshots(run, keep, best); });
}

void SnapshotKeeper::settle() {
  if (pruning_.valid()) pruning_.get();
}

std::string SnapshotKeeper::reject() {
  settle();
  std::vector<fs::path> snapshots = run_.empty() ? std::vector<fs::path>() : list_snapshots(run_);
  std::string fate = "These weights are not saved.";
  if (on_trial_ && !snapshots.empty()) {
    fate = fmt::format("Their snapshot is set aside as {}.", set_aside(snapshots.front()).string());
    snapshots.erase(snapshots.begin());
  }
  if (snapshots.empty()) return fate + " Try a lower --lr or more --warmup-steps.";
  return fmt::format("{} To go on from {} with a lower --lr or --clip, give it with --resume --change-optimizer.", fate,
                     snapshots.front().string());
}

}  // namespace stagecoach
