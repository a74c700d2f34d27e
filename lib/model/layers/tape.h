#pragma once

#include "model/layers/layer_state.h"

namespace stagecoach {

/// What one layer holds for one microbatch, from its forward to the end of its backward.
struct Tape {
  /// All that a checkpoint keeps.
  Tensor input;
  /// What the layer adds to the microbatch's loss.
  double loss = 0;
  /// Whatever else the layer's parts save, each in a type of its own.
  LayerState saved;

  size_t memory_bytes() const { return bytes_in(input, saved); }
  void clear() {
    input = {};
    saved.clear();
  }
};

}  // namespace stagecoach
