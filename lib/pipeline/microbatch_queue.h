#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/units.h"

namespace stagecoach {

/// How full a queue has been, and how long its microbatches stood in it.
struct QueueFigures {
  size_t peak_depth = 0;
  size_t served = 0;
  double waited_seconds = 0;

  double mean_wait_seconds() const { return ratio(waited_seconds, served); }
  void add(const QueueFigures& other) {
    *this = {std::max(peak_depth, other.peak_depth), served + other.served, waited_seconds + other.waited_seconds};
  }
};

/// The ids of microbatches, in the order of their arrival.
class MicrobatchQueue {
 public:
  void reserve(size_t count) { entries_.reserve(count); }

  void push(size_t id) {
    entries_.push_back({id, steady_seconds()});
    figures_.peak_depth = std::max(figures_.peak_depth, entries_.size());
  }

  /// Takes `id` from wherever it stands. False if it is not there.
  bool take(size_t id) {
    const auto entry = std::ranges::find(entries_, id, &Entry::id);
    if (entry == entries_.end()) return false;
    ++figures_.served;
    figures_.waited_seconds += steady_seconds() - entry->since;
    entries_.erase(entry);
    return true;
  }

  std::optional<size_t> take_first() {
    if (entries_.empty()) return std::nullopt;
    const size_t id = entries_.front().id;
    take(id);
    return id;
  }

  const QueueFigures& figures() const { return figures_; }

 private:
  struct Entry {
    size_t id;
    double since;
  };

  // A vector, because it is short, and a deque allocates as it goes round.
  std::vector<Entry> entries_;
  QueueFigures figures_;
};

}  // namespace stagecoach
