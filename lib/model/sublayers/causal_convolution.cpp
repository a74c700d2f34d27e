#include "model/sublayers/causal_convolution.h"

#include "kernels/convert.h"
#include "kernels/convolution.h"
#include "model/sublayers/key_value_cache.h"
#include "model/sublayers/tree_convolution.h"

namespace stagecoach {

CausalConvolution::CausalConvolution(Layer& owner, const std::string& module, size_t channels, size_t taps)
    : taps_(owner.add_parameter({{module + ".weight", {channels, 1, taps}}},
                                {Initializer::Kind::kNormal, owner.spec().initial_deviation})) {}

Tensor CausalConvolution::by_tap(const Workspace& workspace) const {
  Tensor stored = workspace.floats(taps_.shape.rows, taps_.shape.cols);
  Tensor flipped = workspace.floats(stored.cols(), stored.rows());
  widen(taps_.value.any_matrix(), stored.matrix());
  transpose_words(stored.matrix(), flipped.matrix());
  return flipped;
}

void CausalConvolution::forward(ConstMatrix x, Matrix y, const LayerContext& context) const {
  const Tensor taps = by_tap(context.workspace());
  if (context.tree()) return TreeConvolution(&taps_, taps.matrix(), context).forward(x, y);
  std::vector<ConstMatrix> histories;
  for (size_t index = 0; index < context.caches.size(); ++index) {
    histories.push_back(context.caches[index]->get<KeyValueCache>(this).append(
        context.workspace(), x.slice_rows(context.sequences.rows(index)), taps.rows() - 1));
  }
  convolve(context.threads(), context.sequences, taps.matrix(), x, y, histories);
}

void CausalConvolution::backward(ConstMatrix grad_y, Matrix x, const LayerContext& context) {
  const Tensor taps = by_tap(context.workspace());
  Tensor grad_taps = context.workspace().floats(taps_.trainable() ? taps.rows() : 0, taps.cols());
  context.tree()
      ? TreeConvolution(&taps_, taps.matrix(), context).backward(grad_y, x, grad_taps.matrix())
      : convolve_backward(context.threads(), context.sequences, taps.matrix(), grad_y, x, grad_taps.matrix());
  for (size_t tap = 0; tap < grad_taps.rows(); ++tap) {
    const Matrix sums = taps_.gradient.matrix();
    for (size_t channel = 0; channel < sums.rows; ++channel) {
      sums.row(channel)[tap] += grad_taps.matrix().row(tap)[channel];
    }
  }
}

}  // namespace stagecoach
