#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "hub/http.h"
#include "hub/progress.h"

namespace stagecoach::hub {

/// The hub's limits on requests last five minutes.
inline constexpr double kLongestAskedSeconds = 15 * 60;

/// Pauses between attempts, each twice as long as the last, or as long as the server asks.
class Backoff {
 public:
  Backoff(double first_seconds, ProgressLog& progress) : first_seconds_(first_seconds), progress_(&progress) {}

  /// False, without a pause, if the attempts are used up or the pause would outlast `seconds_left`.
  bool pause(const TransientError& error, double seconds_left = kLongestAskedSeconds) {
    const double seconds = std::max(first_seconds_ * (1 << failures_), error.retry_after_seconds);
    if (++failures_ >= kAttempts || seconds >= std::min(seconds_left, kLongestAskedSeconds)) return false;
    if (error.retry_after_seconds > 0) progress_->announce(fmt::format("Waiting for the hub: {}", error.what()));
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    return true;
  }

  /// After an attempt that got further than any before it.
  void reset() { failures_ = 0; }

 private:
  static constexpr int kAttempts = 5;

  double first_seconds_;
  ProgressLog* progress_;
  int failures_ = 0;
};

}  // namespace stagecoach::hub
