#pragma once

#include "data/batch.h"

namespace stagecoach {

/// How long microbatches are cut into pieces. With the batch, it decides the cuts, and so the bits of the result.
struct PieceRule {
  static constexpr size_t kMostPieces = 256;

  /// A microbatch gets a piece for each so many tokens. 0 cuts nothing.
  size_t tokens = 0;
  /// A token at this position is twice the work of one at position 0, for all that it attends to.
  size_t doubling_position = 1;

  bool cuts() const { return tokens > 0; }
  size_t count_for(size_t rows) const {
    return cuts() ? std::clamp<size_t>(ceil_div(rows, tokens), 1, kMostPieces) : 1;
  }
  /// The most rows in one piece of a microbatch with up to so many.
  size_t most_rows(size_t rows) const {
    return cuts() ? std::min(rows, 2 * std::max(tokens, ceil_div(rows, kMostPieces))) : rows;
  }
  /// Each piece's rows, in a microbatch whose rows have these positions. Their work is about equal.
  std::vector<size_t> sizes(std::span<const size_t> positions) const;
};

/// Cuts the microbatches of the batch's trees, but for the prefixes. A batch without trees first gets one for each
/// replica, in which nothing is shared.
void cut_into_pieces(Batch& batch, const PieceRule& rule, size_t replicas);

}  // namespace stagecoach
