#pragma once

#include <vector>

#include "model/layer_index.h"

namespace stagecoach {

/// For each layer of the model, whether it is checkpointed. The embedding and the last stage's slices of the head never
/// are: they keep only their input anyway.
using RecomputedLayers = std::vector<bool>;

/// Every attention and MLP of a model with this many `ModelSpec::layers`.
inline RecomputedLayers all_block_layers(size_t layers, size_t head_slices = 1) {
  RecomputedLayers chosen(layers - 1, true);
  chosen.front() = false;
  chosen.resize(chosen.size() + head_slices);
  return chosen;
}

/// The segment that starts at `layer` in a stage that ends at `end`. It is that layer alone, unless it is
/// a block's attention that is checkpointed along with its MLP: then the two keep one input. Slices of the head
/// pair up likewise.
inline Range segment_at(size_t layer, size_t end, const RecomputedLayers& recomputed) {
  const bool whole_block =
      is_attention(layer, recomputed.size()) && layer + 1 < end && recomputed[layer] && recomputed[layer + 1];
  return {layer, layer + (whole_block ? 2 : 1)};
}

}  // namespace stagecoach
