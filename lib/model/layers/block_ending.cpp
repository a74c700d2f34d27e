#include "model/layers/block_ending.h"

#include <algorithm>
#include <utility>

namespace stagecoach {

BlockEnding::BlockEnding(const SublayerPlace& place) : width_(place.owner.spec().width) {
  if (place.block.layer_input) branch_.emplace(place, make_input_gate);
  if (!place.block.output_scale.empty()) {
    scale_ = &place.owner.add_buffer(place.prefix + place.block.output_scale, 1, 1);
  }
}

void BlockEnding::scale(Matrix x, const Threads& threads) const {
  if (scale_) scale_to(threads, x, scale_->value.floats().front(), x);
}

Tensor BlockEnding::forward(Tensor x, LayerState& saved, const LayerContext& context) {
  if (branch_) {
    auto& own = saved.get<Saved>(this);
    own.input = std::exchange(x, {});
    x = branch_->forward(own.input.matrix(), own.input.matrix(), own.branch, context);
  }
  scale(x.matrix(), context.threads());
  return x;
}

Tensor BlockEnding::backward(Tensor grad_y, LayerState& saved, const LayerContext& context) {
  scale(grad_y.matrix(), context.threads());
  if (!branch_) return grad_y;
  Saved own = std::exchange(saved.get<Saved>(this), {});
  Tensor grad_x = branch_->backward_input(own.input.matrix(), grad_y.matrix(), grad_y.matrix(), own.branch, context);
  branch_->backward_weight(own.input.matrix(), grad_y.matrix(), own.branch, context);
  return grad_x;
}

void BlockEnding::add_cost(const Workload& workload, LayerCost& cost) const {
  if (!branch_) return;
  const LayerCost own = branch_->cost(workload);
  const size_t stream = float_bytes(workload.tokens, width_);
  cost.forward += own.forward;
  cost.input += own.input + own.weight;
  cost.recompute = cost.forward;
  cost.useful_flops += own.useful_flops;
  cost.forward_bytes = std::max(cost.forward_bytes, cost.kept_bytes + stream + own.forward_bytes);
  cost.backward_bytes = std::max(cost.backward_bytes, cost.kept_bytes + 2 * stream + own.backward_bytes);
  cost.kept_bytes += stream + own.kept_bytes;
}

}  // namespace stagecoach
