#pragma once

#include <algorithm>
#include <span>

#include "base/numbers.h"

namespace stagecoach {

struct SpanTree;

/// How the rows of a [tokens, width] activation divide into sequences. A view of part of a batch's offsets.
struct Sequences {
  /// One more than there are sequences. They count from the batch's start, so the first need not be 0.
  std::span<const size_t> offsets;
  /// The first sequence's index in its batch.
  size_t first = 0;
  /// While generating, or in a tree: where each sequence's rows lie in it. Without these, every sequence is whole.
  struct Part {
    size_t first_position;
    /// Of all that is being fed, which may come in several parts.
    size_t whole_length;
  };
  std::span<const Part> parts{};
  /// If the sequences are the spans of a tree's microbatch: that tree, and which microbatch.
  const SpanTree* tree = nullptr;
  size_t microbatch = 0;

  struct Place {
    size_t sequence;  ///< In the batch.
    size_t position;
  };

  size_t count() const { return offsets.empty() ? 0 : offsets.size() - 1; }
  size_t tokens() const { return offsets.empty() ? 0 : offsets.back() - offsets.front(); }
  Range rows(size_t index) const { return {offsets[index] - offsets.front(), offsets[index + 1] - offsets.front()}; }

  size_t longest() const {
    size_t most = 0;
    for (size_t index = 0; index < count(); ++index) most = std::max(most, rows(index).size());
    return most;
  }

  Place place(size_t row) const {
    const size_t offset = offsets.front() + row;
    const auto start = std::upper_bound(offsets.begin(), offsets.end(), offset) - 1;
    const auto index = static_cast<size_t>(start - offsets.begin());
    return {first + index, (parts.empty() ? 0 : parts[index].first_position) + offset - *start};
  }
  size_t whole_length(size_t index) const { return parts.empty() ? rows(index).size() : parts[index].whole_length; }
};

}  // namespace stagecoach
