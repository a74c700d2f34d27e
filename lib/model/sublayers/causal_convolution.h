#pragma once

#include <string>

#include "model/layers/layer.h"

namespace stagecoach {

/// The convolution of kernels/convolution.h with its weights in `owner`: for whole sequences, in a tree, and while
/// generating.
class CausalConvolution {
 public:
  CausalConvolution(Layer& owner, const std::string& module, size_t channels, size_t taps);
  CausalConvolution(const CausalConvolution&) = delete;
  CausalConvolution& operator=(const CausalConvolution&) = delete;

  void forward(ConstMatrix x, Matrix y, const LayerContext& context) const;
  /// Replaces x by its gradient, and adds to the weights'.
  void backward(ConstMatrix grad_y, Matrix x, const LayerContext& context);

  /// The weights and their gradient, by tap.
  size_t weight_scratch_bytes() const { return 2 * float_bytes(1, taps_.shape.elements()); }
  /// In a tree: the last inputs of each span, which a prefix keeps, and the two copies that are convolved.
  size_t tail_bytes(const Workload& workload) const {
    return float_bytes(workload.tree.spans * (taps_.shape.cols - 1), taps_.shape.rows);
  }
  size_t copy_bytes(const Workload& workload) const {
    return workload.tree.spans > 0 ? 2 * (float_bytes(workload.tokens, taps_.shape.rows) + tail_bytes(workload)) : 0;
  }

 private:
  /// [taps, channels]
  Tensor by_tap(const Workspace& workspace) const;

  Parameter& taps_;
};

}  // namespace stagecoach
