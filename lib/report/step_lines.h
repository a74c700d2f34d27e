#pragma once

#include "base/console.h"
#include "base/units.h"
#include "runtime/step_record.h"

namespace stagecoach {

/// Prints a line for each step of a launch, with the time left. A long run of quick steps gets one every two seconds.
class StepLines {
 public:
  /// Made just before the launch's first step.
  explicit StepLines(Console console) : console_(console) {}

  /// `total` is the whole run's steps.
  void add(const StepRecord& record, size_t total);

 private:
  Console console_;
  size_t taken_ = 0;
  Stopwatch since_start_;
  Stopwatch since_line_;
};

}  // namespace stagecoach
