#pragma once

#include <span>

#include "model/layers/linear.h"
#include "model/layers/norm.h"

namespace stagecoach {

/// Makes the carried tensors of `LayerInputSpec` from the embedding's result x. Side by side, for d columns each, they
/// are (norm(projection(x) / sqrt(width)) + sqrt(d) * table[id]) / sqrt(2). It keeps nothing for its backward.
class LayerInputs {
 public:
  explicit LayerInputs(Layer& owner);

  void forward(std::span<const Token> ids, ConstMatrix x, const LayerContext& context) const;
  /// Adds to x's gradient, and to its parameters'.
  void backward(std::span<const Token> ids, ConstMatrix x, Matrix grad_x, const LayerContext& context);

  /// Without x, its gradient and the carried tensors.
  LayerCost cost(const Workload& workload) const;

 private:
  Range cols_of(size_t block) const { return share(table_.shape.cols, spec_.blocks, block); }
  size_t carried_for(size_t block) const { return spec_.block(block).layer_input.value(); }
  Tensor projected(ConstMatrix x, AdapterTape& tape, const Workspace& workspace) const;

  const ModelSpec& spec_;
  Engine engine_;
  float row_scale_;
  float projection_scale_;
  Parameter& table_;
  Linear projection_;
  Norm norm_;
};

}  // namespace stagecoach
