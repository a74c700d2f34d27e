#include "data/pieces.h"

#include <limits>
#include <numeric>

#include "base/error.h"

namespace stagecoach {
namespace {

SpanTree unshared_tree(const Batch& batch, Range microbatches) {
  SpanTree tree;
  for (size_t microbatch = microbatches.begin; microbatch < microbatches.end; ++microbatch) {
    const Range sequences{batch.microbatch_starts[microbatch], batch.microbatch_starts[microbatch + 1]};
    const size_t first = batch.offsets[sequences.begin];
    if (batch.offsets[sequences.end] - first > static_cast<size_t>(std::numeric_limits<Token>::max())) {
      throw InputError("a microbatch is too large to cut into pieces. Lower --microbatch-size.");
    }
    tree.starts.push_back({tree.parts.size(), tree.targets.size(), sequences.begin});
    for (size_t sequence = sequences.begin; sequence < sequences.end; ++sequence) {
      for (size_t at = batch.offsets[sequence]; at < batch.offsets[sequence + 1]; ++at) {
        tree.tokens.push_back(batch.tokens[at]);
        if (batch.labels[at] == kNoTarget) continue;
        tree.targets.push_back({static_cast<Token>(at - first), batch.labels[at], static_cast<Token>(sequence)});
      }
      tree.last_spans.push_back(tree.parts.size());
      tree.parts.push_back({0, tree.tokens.size() - tree.offsets.back()});
      tree.parents.push_back(SpanTree::kNoParent);
      tree.offsets.push_back(tree.tokens.size());
    }
  }
  tree.starts.push_back({tree.parts.size(), tree.targets.size(), batch.microbatch_starts[microbatches.end]});
  return tree;
}

std::vector<size_t> positions_in(const SpanTree& tree, size_t microbatch) {
  std::vector<size_t> positions;
  for (size_t span = tree.spans_in(microbatch).begin; span < tree.spans_in(microbatch).end; ++span) {
    for (size_t row = 0; row < tree.rows(span).size(); ++row) {
      positions.push_back(tree.parts[span].first_position + row);
    }
  }
  return positions;
}

/// The rows stay where they are. A span that a cut falls in becomes two.
SpanTree cut_tree(SpanTree whole, const PieceRule& rule) {
  SpanTree tree;
  tree.tokens = std::move(whole.tokens);
  tree.targets = std::move(whole.targets);
  tree.prefixes = whole.prefixes;
  // For each span of `whole`: the new span that has its last row.
  std::vector<size_t> ends(whole.parts.size());
  size_t target = 0;
  for (size_t microbatch = 0; microbatch < whole.microbatches(); ++microbatch) {
    const std::vector<size_t> positions = positions_in(whole, microbatch);
    const std::vector<size_t> sizes =
        microbatch < whole.prefixes ? std::vector{positions.size()} : rule.sizes(positions);
    size_t span = whole.starts[microbatch].span;
    for (size_t piece = 0; piece < sizes.size(); ++piece) {
      tree.starts.push_back({tree.parts.size(), target, whole.starts[microbatch].sequence, piece});
      const Range rows{tree.offsets.back(), tree.offsets.back() + sizes[piece]};
      while (tree.offsets.back() < rows.end) {
        const size_t done = tree.offsets.back() - whole.offsets[span];
        const size_t parent = whole.parents[span];
        tree.parents.push_back(done > 0 ? ends[span] : parent == SpanTree::kNoParent ? parent : ends[parent]);
        ends[span] = tree.parts.size();
        tree.parts.push_back({whole.parts[span].first_position + done, whole.parts[span].whole_length});
        tree.offsets.push_back(std::min(whole.offsets[span + 1], rows.end));
        if (tree.offsets.back() == whole.offsets[span + 1]) ++span;
      }
      const size_t base = whole.first_row(microbatch);
      for (; target < whole.starts[microbatch + 1].target; ++target) {
        if (base + static_cast<size_t>(tree.targets[target].row) >= rows.end) break;
        tree.targets[target].row -= static_cast<Token>(rows.begin - base);
      }
    }
  }
  if (!whole.starts.empty()) tree.starts.push_back({tree.parts.size(), target, whole.starts.back().sequence});
  for (const size_t span : whole.last_spans) tree.last_spans.push_back(ends[span]);
  return tree;
}

}  // namespace

std::vector<size_t> PieceRule::sizes(std::span<const size_t> positions) const {
  const size_t rows = positions.size();
  const size_t most = most_rows(rows);
  size_t work = std::accumulate(positions.begin(), positions.end(), rows * doubling_position);
  std::vector<size_t> sizes;
  size_t row = 0;
  for (size_t left = count_for(rows); left > 1; --left) {
    const size_t first = row;
    // Each of the later pieces must get a row, and none too many.
    const size_t earliest = std::max(first + 1, rows - std::min(rows, (left - 1) * most));
    const size_t latest = std::min(first + most, rows - (left - 1));
    for (const size_t rest = work - work / left; row < earliest || (row < latest && work > rest); ++row) {
      work -= doubling_position + positions[row];
    }
    sizes.push_back(row - first);
  }
  sizes.push_back(rows - row);
  return sizes;
}

void cut_into_pieces(Batch& batch, const PieceRule& rule, size_t replicas) {
  for (size_t replica = batch.trees.size(); replica < replicas; ++replica) {
    batch.trees.push_back(unshared_tree(batch, share(batch.microbatches(), replicas, replica)));
  }
  for (SpanTree& tree : batch.trees) tree = cut_tree(std::move(tree), rule);
}

}  // namespace stagecoach
