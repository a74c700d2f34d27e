#include "train/stopping.h"

#include <algorithm>
#include <atomic>
#include <csignal>

namespace stagecoach {
namespace {

constexpr double kSlowDiskBytesPerSecond = 100e6;
constexpr double kSnapshotIntervalSeconds = 15 * 60;

// A signal handler can reach nothing but a global.
std::atomic<bool> signalled = false;

}  // namespace

std::string_view to_string(StopCause cause) {
  switch (cause) {
    case StopCause::kSignal:
      return "SIGUSR1";
    case StopCause::kStopFile:
      return "the STOP file";
    case StopCause::kTimeLimit:
      return "--time-limit";
    default:
      return "";
  }
}

void catch_stop_signal() {
  struct sigaction action {};
  action.sa_handler = [](int) { signalled = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGUSR1, &action, nullptr);
}

bool stop_signalled() { return signalled; }

void Timekeeper::expect_save_of(size_t bytes) { save_seconds_ = ratio(bytes, kSlowDiskBytesPerSecond); }

void Timekeeper::record_step(double seconds) { step_seconds_ = std::max(seconds, 0.9 * step_seconds_); }

void Timekeeper::record_save(double seconds) {
  save_seconds_ = seconds;
  since_save_ = {};
}

bool Timekeeper::snapshot_due() const {
  return since_save_.seconds() > std::max(kSnapshotIntervalSeconds, 50 * save_seconds_);
}

bool Timekeeper::out_of_time() const {
  constexpr double kLaunchAndExitSeconds = 1;
  // The weights are tried on a batch before they are saved, which is up to half a step.
  const double needed = 1.25 * (1.5 * step_seconds_ + validation_seconds_) + 2 * save_seconds_ + kLaunchAndExitSeconds;
  return limit_ && launch_.seconds() + needed > *limit_;
}

}  // namespace stagecoach
