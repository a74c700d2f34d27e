#pragma once

#include "base/units.h"

namespace stagecoach {

/// Decides, by the clock, when a snapshot is due and when a time limit is near.
class Timekeeper {
 public:
  /// `launch` has run since the process started.
  Timekeeper(Stopwatch launch, std::optional<double> limit_seconds) : launch_(launch), limit_(limit_seconds) {}

  /// Until a save has been timed, one is assumed to write this many bytes to a slow disk.
  void expect_save_of(size_t bytes);
  void record_step(double seconds);
  void record_validation(double seconds) { validation_seconds_ = seconds; }
  void record_save(double seconds);

  /// A minute, or longer once saving has been seen to take over 2% of that.
  double snapshot_interval() const;
  bool snapshot_due() const { return since_save_.seconds() > snapshot_interval(); }
  /// Whether another step, with a validation, a snapshot and an export after it, might pass the limit.
  bool out_of_time() const;

 private:
  Stopwatch launch_;
  std::optional<double> limit_;
  Stopwatch since_save_;
  double step_seconds_ = 0;
  double validation_seconds_ = 0;
  double save_seconds_ = 0;
  bool save_was_timed_ = false;
};

}  // namespace stagecoach
