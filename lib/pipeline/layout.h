#pragma once

#include <vector>

#include "memory/segments.h"

namespace stagecoach {

/// Where a model's layers run, in one copy of the pipeline.
struct Layout {
  /// Each stage's layers. Together they are all the layers, in order.
  std::vector<Range> stages;
  /// Each stage's rank, counted from the pipeline's first.
  std::vector<size_t> placement;
  RecomputedLayers recomputed;
  /// So many of the last layers are the head.
  size_t head_slices = 1;

  /// Those of the stage's layers that are slices of the head.
  Range head_in(size_t stage) const {
    return common_part(stages[stage], {stages.back().end - head_slices, stages.back().end});
  }
  bool has_head_on(size_t rank) const;

  std::vector<size_t> layers_on(size_t rank) const;
  /// The blocks whose attention is on `rank`.
  std::vector<size_t> blocks_on(size_t rank) const;
  size_t rank_of_layer(size_t layer) const;
};

/// The layers of stages that hold so many whole blocks each, with the embedding on the first and the head on the last.
std::vector<Range> stages_of_blocks(const std::vector<size_t>& blocks, size_t head_slices = 1);

}  // namespace stagecoach
