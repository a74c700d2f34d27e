#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "base/units.h"

namespace stagecoach {

/// Takes whole lines, without their line ends. May be empty.
using HubProgress = std::function<void(std::string_view line)>;

namespace hub {

/// Keeps progress to one line in each interval, because the output is usually a job's log.
class ProgressLog {
 public:
  ProgressLog(HubProgress print, double interval_seconds) : print_(std::move(print)), interval_(interval_seconds) {}

  bool due() const { return !since_last_ || since_last_->seconds() >= interval_; }

  /// A line that a later one would supersede: dropped unless one is due.
  void update(std::string_view line) {
    if (due()) announce(line);
  }

  void announce(std::string_view line) {
    since_last_.emplace();
    if (print_) print_(line);
  }

 private:
  HubProgress print_;
  double interval_;
  std::optional<Stopwatch> since_last_;
};

}  // namespace hub
}  // namespace stagecoach
