#pragma once

#include "base/function_ref.h"
#include "base/numbers.h"

namespace stagecoach {

/// What parallel regions would take on more cores than a machine has.
struct RegionTimes {
  size_t regions = 0;
  /// The time of all their tasks, and the sum of each one's longest chain: its busiest thread's time.
  double work_seconds = 0;
  double chain_seconds = 0;
};

/// The threads of one rank. Work is cut at boundaries that depend on sizes alone, never on timing.
class Threads {
 public:
  explicit Threads(size_t count = 1) : count_(count) {}
  /// Runs every task on the calling thread, and adds to `times` what `count` cores would have made of them.
  Threads(size_t count, RegionTimes& times) : count_(count), times_(&times) {}

  size_t count() const { return count_; }

  /// Runs `task(index, thread)` for each index below `tasks`, on whichever thread is free.
  /// If tasks throw, the exception of the lowest index is rethrown.
  void for_each(size_t tasks, FunctionRef<void(size_t index, size_t thread)> task) const;

  /// The same, but share i runs on thread i, which so finds its pages and cache lines again. At most `count` shares.
  void for_shares(size_t shares, FunctionRef<void(size_t index)> task) const;

  /// Cuts [0, count) into one run for each thread, at multiples of `grain`.
  void for_ranges(size_t count, size_t grain, FunctionRef<void(Range)> body) const;

 private:
  void simulate(size_t tasks, FunctionRef<void(size_t, size_t)> task) const;

  size_t count_;
  RegionTimes* times_ = nullptr;
};

}  // namespace stagecoach
