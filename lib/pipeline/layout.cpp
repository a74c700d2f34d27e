#include "pipeline/layout.h"

#include <algorithm>

namespace stagecoach {

std::vector<size_t> Layout::layers_on(size_t rank) const {
  std::vector<size_t> layers;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (placement[stage] != rank) continue;
    for (size_t layer = stages[stage].begin; layer < stages[stage].end; ++layer) layers.push_back(layer);
  }
  return layers;
}

std::vector<size_t> Layout::blocks_on(size_t rank) const {
  std::vector<size_t> blocks;
  for (const size_t layer : layers_on(rank)) {
    if (is_attention(layer, stages.back().end + 1 - head_slices)) blocks.push_back(block_of(layer));
  }
  return blocks;
}

bool Layout::has_head_on(size_t rank) const {
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (placement[stage] == rank && head_in(stage).size() > 0) return true;
  }
  return false;
}

size_t Layout::rank_of_layer(size_t layer) const {
  return placement.at(static_cast<size_t>(std::ranges::upper_bound(stages, layer, {}, &Range::end) - stages.begin()));
}

std::vector<Range> stages_of_blocks(const std::vector<size_t>& blocks, size_t head_slices) {
  std::vector<Range> stages;
  size_t end = 1;
  for (const size_t count : blocks) {
    stages.push_back({stages.empty() ? 0 : end, end + 2 * count});
    end = stages.back().end;
  }
  if (!stages.empty()) stages.back().end += head_slices;
  return stages;
}

}  // namespace stagecoach
