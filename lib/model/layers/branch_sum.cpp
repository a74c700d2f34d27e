#include "model/layers/branch_sum.h"

#include <algorithm>

namespace stagecoach {

Tensor BranchSum::forward(ConstMatrix x, ConstMatrix residual, LayerState& saved, const LayerContext& context) {
  Tensor sum;
  for (Branch& branch : branches_) {
    sum = branch.forward(x, residual, saved, context);
    residual = sum.matrix();
  }
  return sum;
}

void BranchSum::record(ConstMatrix x, LayerState& saved, const LayerContext& context) {
  for (Branch& branch : branches_) branch.record(x, saved, context);
}

Tensor BranchSum::backward_input(ConstMatrix x, ConstMatrix grad_y, ConstMatrix residual, LayerState& saved,
                                 const LayerContext& context) {
  Tensor sum;
  for (Branch& branch : branches_) {
    sum = branch.backward_input(x, grad_y, residual, saved, context);
    residual = sum.matrix();
  }
  return sum;
}

void BranchSum::backward_weight(Tensor x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context) {
  for (Branch& branch : branches_) {
    Tensor copy = &branch == &branches_.back() ? Tensor() : x;
    branch.backward_weight((copy.empty() ? x : copy).matrix(), grad_y, saved, context);
  }
}

bool BranchSum::reads_grad_y(const LayerContext& context) const {
  return std::ranges::any_of(branches_, [&](const Branch& one) { return one.reads_grad_y(context); });
}

bool BranchSum::reads_grad_y() const {
  return std::ranges::any_of(branches_, [](const Branch& one) { return one.reads_grad_y(); });
}

LayerCost BranchSum::cost(const Workload& workload, size_t stream_bytes) const {
  LayerCost sum{.kept_bytes = stream_bytes, .deferred_bytes = stream_bytes};
  for (const Branch& branch : branches_) {
    const LayerCost own = branch.cost(workload);
    const size_t earlier_sum = &branch == &branches_.front() ? 0 : stream_bytes;
    const size_t grad_y = stream_bytes;
    sum.forward_bytes = std::max(sum.forward_bytes, sum.kept_bytes + earlier_sum + own.forward_bytes);
    // The earlier branches' W comes after this one's I.
    sum.backward_bytes = std::max(sum.backward_bytes + std::max(own.kept_bytes, own.deferred_bytes),
                                  sum.deferred_bytes + grad_y + 2 * earlier_sum + own.backward_bytes);
    sum.forward += own.forward;
    sum.input += own.input;
    sum.weight += own.weight;
    sum.recompute += own.recompute;
    sum.useful_flops += own.useful_flops;
    sum.kept_bytes += own.kept_bytes;
    sum.deferred_bytes += own.deferred_bytes;
    sum.shared_bytes += own.shared_bytes;
  }
  return sum;
}

}  // namespace stagecoach
