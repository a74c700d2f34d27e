#pragma once

#include "base/console.h"
#include "base/units.h"

namespace stagecoach {

/// On stderr: one line that is drawn again on a terminal, and elsewhere a line every few seconds.
class ProgressBar {
 public:
  /// Work that takes less than `quiet_seconds` shows nothing.
  ProgressBar(const Console& console, std::string what, size_t done, size_t total, double quiet_seconds = 0)
      : console_(console), what_(std::move(what)), first_(done), total_(total), quiet_seconds_(quiet_seconds) {}

  void reach(size_t done);

 private:
  Console console_;
  std::string what_;
  size_t first_;
  size_t total_;
  double quiet_seconds_;
  Stopwatch since_start_;
  std::optional<Stopwatch> since_line_;
};

}  // namespace stagecoach
