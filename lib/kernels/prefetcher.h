#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "tensor/matrix.h"

namespace stagecoach {

/// Lists memory for a loop to fetch, a cache line in each of its rounds: a burst of them would stall it.
class Prefetcher {
 public:
  /// An entry is the start of a *run* of so many lines.
  static constexpr size_t kLine = 64;
  static constexpr size_t kRunLines = 4;
  using Runs = std::span<const std::byte* const>;

  /// `upcoming` is spread over `turns` lists.
  Prefetcher(AnyMatrix upcoming, size_t turns)
      : row_(upcoming.data),
        stride_(upcoming.stride * size_of(upcoming.dtype)),
        row_bytes_(upcoming.cols * size_of(upcoming.dtype)),
        left_(upcoming.rows * ceil_div(row_bytes_, kRunBytes)),
        each_turn_(std::min(ceil_div(left_, turns), kMostUpcoming)) {}

  /// Starts a list with this turn's part of `upcoming`.
  void next_turn() {
    const size_t count = std::min(each_turn_, left_);
    for (size_t index = 0; index < count; ++index) {
      runs_[index] = row_ + offset_;
      offset_ += kRunBytes;
      if (offset_ >= row_bytes_) offset_ = 0, row_ += stride_;
    }
    left_ -= count;
    count_ = count;
  }

  /// A run for each row. At most kMostRows in a turn.
  void add(AnyMatrix tile) {
    for (size_t row = 0; row < tile.rows; ++row) runs_[count_ + row] = tile.row(row);
    count_ += tile.rows;
  }

  Runs runs() const { return {runs_.data(), count_}; }

 private:
  static constexpr size_t kRunBytes = kRunLines * kLine;
  static constexpr size_t kMostUpcoming = 64;
  static constexpr size_t kMostRows = 12;

  const std::byte* row_;
  size_t stride_;
  size_t row_bytes_;
  size_t left_;
  size_t each_turn_;
  size_t offset_ = 0;
  size_t count_ = 0;
  std::array<const std::byte*, kMostUpcoming + kMostRows> runs_;
};

}  // namespace stagecoach
