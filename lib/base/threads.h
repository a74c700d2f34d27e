#pragma once

#include <vector>

#include "base/function_ref.h"
#include "base/numbers.h"

namespace stagecoach {

/// For each parallel region in turn, the seconds of each of its tasks.
using RegionTimes = std::vector<std::vector<double>>;

/// The threads of one rank. Work is cut at boundaries that depend on sizes alone, never on timing.
class Threads {
 public:
  explicit Threads(size_t count = 1) : count_(count) {}
  /// Cuts work as for `count` threads, but runs and times every task on the calling one.
  Threads(size_t count, RegionTimes& times) : count_(count), times_(&times) {}

  size_t count() const { return count_; }

  /// Runs `task(index, thread)` for each index below `tasks`, on whichever thread is free.
  /// If tasks throw, the exception of the lowest index is rethrown.
  void for_each(size_t tasks, FunctionRef<void(size_t index, size_t thread)> task) const;

  /// The same, but share i runs on thread i, which so finds its pages and cache lines again. At most `count` shares.
  void for_shares(size_t shares, FunctionRef<void(size_t index)> task) const;

  /// Cuts equal tasks into so many shares, as `for_shares` runs them, and a thread that is done helps its neighbours.
  /// `more` is whether task `index + 1` belongs to the same share.
  void for_each_nearby(size_t tasks, size_t shares,
                       FunctionRef<void(size_t index, bool more, size_t thread)> task) const;

  /// Cuts [0, count) into one run for each thread, at multiples of `grain`.
  void for_ranges(size_t count, size_t grain, FunctionRef<void(Range)> body) const;

 private:
  void time_tasks(size_t tasks, FunctionRef<void(size_t, size_t)> task) const;

  size_t count_;
  RegionTimes* times_ = nullptr;
};

}  // namespace stagecoach
