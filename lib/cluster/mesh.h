#pragma once

#include <vector>

#include "base/numbers.h"

namespace stagecoach {

/// Turns a rank into its replica and its position in that replica's pipeline, and back. A plan's `Layout` says which
/// stages a position holds.
///
///   position     0  1  2
///   replica 0    0  1  2     the ranks
///   replica 1    3  4  5
class Mesh {
 public:
  /// Throws an `InputError` unless the replicas divide the ranks.
  Mesh(size_t ranks, size_t replicas);

  size_t ranks() const { return replicas_ * positions_; }
  size_t replicas() const { return replicas_; }
  /// The ranks of one pipeline.
  size_t positions() const { return positions_; }

  size_t replica_of(size_t rank) const { return rank / positions_; }
  size_t position_of(size_t rank) const { return rank % positions_; }
  size_t rank_at(size_t replica, size_t position) const { return replica * positions_ + position; }
  /// The ranks that hold the same layers as `rank`, itself included, in replica order.
  std::vector<size_t> peers_of(size_t rank) const;

 private:
  size_t replicas_;
  size_t positions_;
};

}  // namespace stagecoach
