#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/units.h"
#include "comm/world.h"

namespace stagecoach {

enum class StopCause : std::uint8_t {
  kNone,
  kUserSignal,
  kInterrupt,
  kTermination,
  kHangUp,
  kClosedPipe,
  kStopFile,
  kTimeLimit,
  kFailure
};

/// "SIGUSR1", and so on.
std::string_view to_string(StopCause cause);

/// That of the signal that has asked this process to stop, if any has.
StopCause signalled_stop();

/// Lets a stop cut long work short. Every rank has one.
class Interruption {
 public:
  /// `run` is empty if there is no folder, and so no STOP file.
  Interruption(World& world, fs::path run) : world_(world), run_(std::move(run)) {}

  /// Whether this rank is to leave a step that has the share `done` behind it. One that is nearly done is finished.
  bool leaves_step(const Stopwatch& step, double done);
  /// Every rank calls it, and gets one answer: whether a pass is to end. A short one is always finished.
  bool ends_pass(const Stopwatch& pass, bool out_of_time = false);
  /// Every rank calls it, once some rank has left a step.
  void agree() { agree_on(seen()); }

  /// Every rank calls it, with a `TaskFailure`.
  void fail(std::string message) {
    cause_ = StopCause::kFailure;
    failure_ = std::move(message);
  }
  const std::string& failure() const { return failure_; }

  /// What has cut work short, if anything has.
  StopCause cause() const { return cause_; }
  bool happened() const { return cause_ != StopCause::kNone; }

 private:
  StopCause seen();
  void agree_on(StopCause mine);

  World& world_;
  fs::path run_;
  StopCause seen_ = StopCause::kNone;
  Stopwatch since_look_;
  StopCause cause_ = StopCause::kNone;
  std::string failure_;
};

}  // namespace stagecoach
