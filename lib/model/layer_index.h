#pragma once

#include "base/numbers.h"

// A model's layers are numbered: 0 is the embedding, 2b + 1 and 2b + 2 are block b's attention and MLP, and the
// next is the head. `layers` is their count so far, `ModelSpec::layers`. Any further slices of the head follow.

namespace stagecoach {

constexpr bool is_in_block(size_t layer, size_t layers) { return layer > 0 && layer + 1 < layers; }
constexpr bool is_attention(size_t layer, size_t layers) { return is_in_block(layer, layers) && layer % 2 == 1; }
constexpr size_t attention_layer(size_t block) { return 2 * block + 1; }

/// Of an attention or MLP layer.
constexpr size_t block_of(size_t layer) { return (layer - 1) / 2; }

}  // namespace stagecoach
