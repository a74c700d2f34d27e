#include "snapshot/timekeeper.h"

namespace stagecoach {
namespace {

constexpr double kSlowDiskBytesPerSecond = 100e6;
constexpr double kLeastSnapshotIntervalSeconds = 60;

}  // namespace

void Timekeeper::expect_save_of(size_t bytes) { save_seconds_ = ratio(bytes, kSlowDiskBytesPerSecond); }

void Timekeeper::record_step(double seconds) { step_seconds_ = std::max(seconds, 0.9 * step_seconds_); }

void Timekeeper::record_save(double seconds) {
  save_seconds_ = seconds;
  save_was_timed_ = true;
  since_save_ = {};
}

double Timekeeper::snapshot_interval() const {
  return std::max(kLeastSnapshotIntervalSeconds, save_was_timed_ ? 50 * save_seconds_ : 0);
}

bool Timekeeper::out_of_time() const {
  constexpr double kLaunchAndExitSeconds = 1;
  // The weights are tried on a batch before they are saved, which is up to half a step.
  const double needed = 1.25 * (1.5 * step_seconds_ + validation_seconds_) + 2 * save_seconds_ + kLaunchAndExitSeconds;
  return limit_ && launch_.seconds() + needed > *limit_;
}

}  // namespace stagecoach
