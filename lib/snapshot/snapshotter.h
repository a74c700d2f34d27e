#pragma once

#include "snapshot/rescue.h"
#include "snapshot/snapshot_draft.h"
#include "snapshot/snapshot_keeper.h"
#include "snapshot/timekeeper.h"

namespace stagecoach {

/// Takes a launch's snapshots while training goes on. Every rank has one, and makes the same calls.
///
///   start            the ranks write a draft in the background
///   before_update    the next update waits until they have copied their tensors
///   approve          a step has gone well from the draft's weights
///   commit           the draft gets its name, and the oldest snapshot goes
class Snapshotter {
 public:
  /// All must outlive it. The worker may end after `close`.
  Snapshotter(World& world, const SaveSettings& settings, const Worker& worker, const ModelDescription& description,
              const History& history, Timekeeper& clock);

  /// The weights have been loaded from the newest snapshot.
  void note_resumed() { keeper_.reach_snapshot(); }
  /// From now on a signal saves what was last offered. `folder` is null on all ranks but 0.
  void arm(const RunFolder* folder, size_t best_step);

  /// Whether the settings or the clock ask for a snapshot of this step.
  bool due(size_t step) const;
  void start(const RunState& state, size_t best_step);
  /// Whether this rank has written its part of a draft.
  bool written() const { return pending_.draft && pending_.draft->written(); }
  /// Does nothing without a draft. Its weights must have given a finite loss.
  void commit();

  /// The worker's tensors are those of `state`, and stay so until `withdraw` or `before_update`.
  void offer(const RunState& state);
  void withdraw();
  /// Returns when the tensors may change, with how long that took.
  double before_update();
  void approve();

  /// Some weights were not finite. Commits a draft that was approved, and drops any other.
  void end_draft();
  /// On rank 0, after that: says what became of those weights, and how to go on.
  std::string reject() { return keeper_.reject(); }

  /// Commits any draft, and waits until older snapshots are removed. The weights must have given a finite loss.
  void close();
  void disarm() { rescue_.reset(); }

  /// How long training has stood still for the snapshots that were committed.
  double stalled_seconds() const { return stalled_seconds_; }

 private:
  struct Pending {
    std::unique_ptr<SnapshotDraft> draft;
    /// The best step when it began, and how long training has stood still for it.
    size_t best_step = 0;
    double stalled_seconds = 0;
    bool approved = false;
  };

  World& world_;
  const SaveSettings& settings_;
  const Worker& worker_;
  const ModelDescription& description_;
  const History& history_;
  Timekeeper& clock_;
  SnapshotKeeper keeper_;
  Pending pending_;
  double stalled_seconds_ = 0;
  std::unique_ptr<Rescue> rescue_;
};

}  // namespace stagecoach
