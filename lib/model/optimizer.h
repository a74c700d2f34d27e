#pragma once

#include "model/layers/layer.h"

namespace stagecoach {

/// AdamW with one global gradient clip.
struct Optimizer {
  double beta1 = 0.9;
  double beta2 = 0.95;
  /// Only for matrices.
  double weight_decay = 0.1;
  /// The largest gradient norm. 0 turns the clip off.
  double clip = 1;

  /// Updates the layer's trainable parameters and zeroes their gradients. `norm` is the whole model's.
  void update(const Threads& threads, Layer& layer, size_t step, double learning_rate, double norm) const;
};

/// The layer's share of the squared gradient norm.
double gradient_squares(const Threads& threads, const Layer& layer);

}  // namespace stagecoach
