#include "base/threads.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>

#include "base/units.h"

namespace stagecoach {
namespace {

/// Keeps the exception of the lowest task that throws, since none may leave a parallel region.
class FirstFailure {
 public:
  void attempt(size_t index, FunctionRef<void()> task) {
    try {
      task();
    } catch (...) {
#pragma omp critical
      if (index < index_) {
        index_ = index;
        failure_ = std::current_exception();
      }
    }
  }
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  size_t index_ = SIZE_MAX;
  std::exception_ptr failure_;
};

}  // namespace

void Threads::for_each(size_t tasks, FunctionRef<void(size_t, size_t)> task) const {
  if (count_ == 1 || tasks <= 1) {
    for (size_t index = 0; index < tasks; ++index) task(index, 0);
    return;
  }
  if (times_) return time_tasks(tasks, task);
  FirstFailure failure;
#pragma omp parallel for schedule(dynamic) num_threads(static_cast <int>(count_))
  for (size_t index = 0; index < tasks; ++index) {
    failure.attempt(index, [&] { task(index, static_cast<size_t>(omp_get_thread_num())); });
  }
  failure.rethrow();
}

void Threads::for_shares(size_t shares, FunctionRef<void(size_t)> task) const {
  if (shares <= 1 || times_) return for_each(shares, [&](size_t index, size_t) { task(index); });
  FirstFailure failure;
#pragma omp parallel for schedule(static, 1) num_threads(static_cast <int>(count_))
  for (size_t index = 0; index < shares; ++index) {
    failure.attempt(index, [&] { task(index); });
  }
  failure.rethrow();
}

void Threads::for_each_nearby(size_t tasks, size_t shares, FunctionRef<void(size_t, bool, size_t)> task) const {
  constexpr size_t kMostShares = 512;
  constexpr size_t kMostHelped = 3;
  struct alignas(64) Counter {
    size_t next;
  };
  std::array<Counter, kMostShares> counters;
  shares = std::min({shares, tasks, kMostShares});
  for (size_t index = 0; index < shares; ++index) counters[index].next = share(tasks, shares, index).begin;
  for_shares(shares, [&](size_t thread) {
    for (size_t step = 0; step < (times_ ? 1 : std::min(shares, 1 + kMostHelped)); ++step) {
      const size_t owner = (thread + step) % shares;
      const size_t end = share(tasks, shares, owner).end;
      const std::atomic_ref next(counters[owner].next);
      for (size_t index = next++; index < end; index = next++) task(index, index + 1 < end, thread);
    }
  });
}

void Threads::for_ranges(size_t count, size_t grain, FunctionRef<void(Range)> body) const {
  const size_t grains = ceil_div(count, grain);
  const size_t parts = std::min(count_, grains);
  for_shares(parts, [&](size_t part) {
    const Range mine = share(grains, parts, part);
    body({mine.begin * grain, std::min(mine.end * grain, count)});
  });
}

void Threads::time_tasks(size_t tasks, FunctionRef<void(size_t, size_t)> task) const {
  std::vector<double>& seconds = times_->emplace_back(tasks);
  for (size_t index = 0; index < tasks; ++index) {
    const Stopwatch watch;
    task(index, index % count_);
    seconds[index] = watch.seconds();
  }
}

}  // namespace stagecoach
