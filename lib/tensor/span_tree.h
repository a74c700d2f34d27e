#pragma once

#include <vector>

#include "tensor/sequences.h"

namespace stagecoach {

/// Some sequences as a forest of *spans*, so that the tokens which they start with in common are there once. A span is
/// a run of rows that may continue the last row of an earlier span, its parent.
///
///   a prefix microbatch     the batch's own microbatches
///
///   system turn ──────┬──── question 1, answer 1
///                     ├──── question 2 ──┬── chosen
///                     │                  └── rejected
///                     └──── question 3, answer 3
///
/// One of the batch's microbatches may be cut into *pieces*, each of which is a microbatch of the tree. A parent is in
/// its child's microbatch, in an earlier piece of it, or in an earlier prefix microbatch. Rows count from the tree's
/// start.
struct SpanTree {
  static constexpr size_t kNoParent = SIZE_MAX;

  /// A label to predict. A shared row has one for each sequence that has a target there.
  struct Target {
    /// In its microbatch.
    Token row;
    Token label;
    /// In the batch.
    Token sequence;
  };

  /// Where a microbatch starts in each list.
  struct Start {
    size_t span = 0;
    size_t target = 0;
    /// In the batch. A prefix microbatch has no sequences of its own, and of several pieces the last has them all.
    size_t sequence = 0;
    size_t earlier_pieces = 0;
  };

  std::vector<Token> tokens;
  /// Span s is the rows [offsets[s], offsets[s + 1]).
  std::vector<size_t> offsets{0};
  std::vector<Sequences::Part> parts;
  std::vector<size_t> parents;
  /// In ascending order within each microbatch.
  std::vector<Target> targets;
  /// Where each sequence ends, in the batch's order.
  std::vector<size_t> last_spans;
  /// One more than there are microbatches.
  std::vector<Start> starts;
  /// How many of the first microbatches hold what later ones continue.
  size_t prefixes = 0;

  size_t microbatches() const { return starts.empty() ? 0 : starts.size() - 1; }
  Range rows(size_t span) const { return {offsets[span], offsets[span + 1]}; }
  Range spans_in(size_t microbatch) const { return {starts[microbatch].span, starts[microbatch + 1].span}; }
  Range sequences_in(size_t microbatch) const { return {starts[microbatch].sequence, starts[microbatch + 1].sequence}; }
  size_t first_row(size_t microbatch) const { return offsets[starts[microbatch].span]; }
  size_t first_piece(size_t microbatch) const { return microbatch - starts[microbatch].earlier_pieces; }
  /// Whether later microbatches may continue it.
  bool is_continued(size_t microbatch) const {
    return microbatch < prefixes || starts[microbatch + 1].earlier_pieces > 0;
  }
  /// Those that it may continue, in order.
  std::vector<size_t> ancestors_of(size_t microbatch) const {
    std::vector<size_t> all;
    for (size_t prefix = 0; prefix < std::min(microbatch, prefixes); ++prefix) all.push_back(prefix);
    for (size_t piece = first_piece(microbatch); piece < microbatch; ++piece) all.push_back(piece);
    return all;
  }
  /// How many pieces each of the batch's microbatches has.
  std::vector<size_t> piece_counts() const {
    std::vector<size_t> counts;
    for (size_t microbatch = prefixes; microbatch < microbatches(); ++microbatch) {
      if (!is_continued(microbatch)) counts.push_back(starts[microbatch].earlier_pieces + 1);
    }
    return counts;
  }
  size_t last_span(size_t sequence) const { return last_spans[sequence - starts.front().sequence]; }

  std::span<const Target> targets_in(size_t microbatch) const {
    return std::span(targets).first(starts[microbatch + 1].target).subspan(starts[microbatch].target);
  }
  size_t microbatch_of(size_t span) const {
    return static_cast<size_t>(std::ranges::upper_bound(starts, span, {}, &Start::span) - starts.begin()) - 1;
  }
  /// A microbatch as layers see it: each span counts as a sequence.
  Sequences view(size_t microbatch) const {
    const Range spans = spans_in(microbatch);
    return {std::span(offsets).subspan(spans.begin, spans.size() + 1), spans.begin,
            std::span(parts).subspan(spans.begin, spans.size()), this, microbatch};
  }
};

}  // namespace stagecoach
