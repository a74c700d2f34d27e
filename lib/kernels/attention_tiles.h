#pragma once

#include <vector>

#include "tensor/span_tree.h"

namespace stagecoach {

/// Whose results are wanted of an attention.
enum class Queries { kAll, kTargets };

/// Who sees whom in one microbatch of a tree. A tile pairs some adjacent rows of keys with some adjacent rows of
/// queries, which may belong to many spans, so that a prefix's keys are packed once for all that continue it.
class AttentionTiles {
 public:
  struct Tile {
    /// Rows of the tree, all in this microbatch of it.
    Range keys;
    size_t microbatch = 0;
    /// Rows of the queries' microbatch.
    Range queries;
    /// For each query, those of the tile's keys that it sees.
    std::vector<Range> visible;
  };

  /// A query sees `window` positions at most. No side of a tile is longer than `side`.
  AttentionTiles(Sequences spans, Queries wanted, size_t window, size_t side);

  /// The tiles of a round share no query and no key.
  const std::vector<std::vector<Tile>>& rounds() const { return rounds_; }

 private:
  /// `visible` has, for each of `queries`, the rows that it sees among some adjacent ones of `microbatch`.
  void cut(size_t microbatch, Range queries, std::span<const Range> visible);

  size_t side_;
  std::vector<std::vector<Tile>> rounds_;
  /// The first round in which each query is free.
  std::vector<size_t> free_from_;
};

}  // namespace stagecoach
