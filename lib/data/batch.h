#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "data/dataset.h"
#include "tensor/span_tree.h"

namespace stagecoach {

/// One step's sequences, end to end with no padding.
struct Batch {
  std::vector<Token> tokens;
  std::vector<Token> labels;
  std::vector<size_t> offsets;            ///< sequence s is tokens [offsets[s], offsets[s + 1])
  std::vector<size_t> microbatch_starts;  ///< microbatch m is sequences [starts[m], starts[m + 1])

  /// A sample of several sequences has them side by side, in one microbatch.
  size_t sequences_per_sample = 1;
  /// Each sample's index in the dataset. Only the rank that read the batch has them.
  std::vector<size_t> sample_indices{};

  /// On a rank that holds only the tokens and labels that it needs: where those start, and the whole batch's targets.
  size_t first_held = 0;
  std::optional<size_t> all_targets{};

  /// If prefixes are shared or pieces cut: each replica's microbatches as a tree. A rank that did not read the batch
  /// has only its own.
  std::vector<SpanTree> trees{};

  /// On the rank that read the batch.
  size_t computed_tokens() const {
    size_t sum = trees.empty() ? tokens.size() : 0;
    for (const SpanTree& tree : trees) sum += tree.tokens.size();
    return sum;
  }
  size_t samples() const { return sequences() / sequences_per_sample; }
  size_t sequences() const { return offsets.empty() ? 0 : offsets.size() - 1; }
  size_t microbatches() const { return microbatch_starts.empty() ? 0 : microbatch_starts.size() - 1; }
  size_t targets() const {
    return all_targets ? *all_targets : labels.size() - static_cast<size_t>(std::ranges::count(labels, kNoTarget));
  }
};

}  // namespace stagecoach
