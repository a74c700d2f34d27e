#include "model/layers/branch.h"

namespace stagecoach {
namespace {

std::optional<Norm> norm_named(const SublayerPlace& place, const std::string& name) {
  if (name.empty()) return std::nullopt;
  return Norm(place.owner, place.prefix + name, place.owner.spec().width);
}

}  // namespace

Branch::Branch(const SublayerPlace& place, const SublayerMaker& usual)
    : owner_(place.owner),
      before_(norm_named(place, place.branch.norm)),
      sublayer_((place.branch.sublayer ? place.branch.sublayer : usual)(place)),
      after_(norm_named(place, place.branch.norm_after)),
      of_sum_(norm_named(place, place.branch.norm_of_sum)),
      scale_(place.branch.scale) {}

Dropout Branch::dropout(const LayerContext& context) const {
  return owner_.spec().residual_dropout ? owner_.dropout(context, 0) : Dropout{};
}

Tensor Branch::normed(ConstMatrix x, Saved& own, const Workspace& workspace) const {
  if (before_) own.statistics = workspace.floats(x.rows, kNormStatistics);
  Tensor y({x.rows, x.cols, sublayer_->input_dtype()}, workspace.pool);
  before_ ? before_->forward(workspace.threads, x, own.statistics.matrix(), y.any_output())
          : copy_to(workspace.threads, x, y.any_output());
  return y;
}

Tensor Branch::forward(ConstMatrix x, ConstMatrix residual, LayerState& saved, const LayerContext& context) {
  Tensor y = added(x, residual, saved, context);
  if (!of_sum_) return y;
  auto& own = saved.get<Saved>(this);
  own.sum = std::exchange(y, context.workspace().floats(x.rows, x.cols));
  own.sum_statistics = context.workspace().floats(x.rows, kNormStatistics);
  of_sum_->forward(context.threads(), own.sum.matrix(), own.sum_statistics.matrix(), y.matrix());
  return y;
}

Tensor Branch::added(ConstMatrix x, ConstMatrix residual, LayerState& saved, const LayerContext& context) {
  const Workspace& workspace = context.workspace();
  auto& own = saved.get<Saved>(this);
  const bool direct = adds_directly(context);
  Tensor y = sublayer_->forward(normed(x, own, workspace), direct ? residual : ConstMatrix{}, saved, context);
  if (direct) return y;

  if (after_) {
    own.result = std::exchange(y, workspace.floats(x.rows, x.cols));
    own.result_statistics = workspace.floats(x.rows, kNormStatistics);
    after_->forward(workspace.threads, own.result.matrix(), own.result_statistics.matrix(), y.matrix());
  }
  if (scale_ != 1) scale_to(workspace.threads, y.matrix(), scale_, y.matrix());
  if (const Dropout mask = dropout(context); mask.active()) {
    apply_dropout(workspace.threads, mask, context.sequences, y.matrix(), residual, y.matrix());
  } else if (!residual.empty()) {
    add_to(workspace.threads, residual, y.matrix());
  }
  return y;
}

void Branch::record(ConstMatrix x, LayerState& saved, const LayerContext& context) {
  if (after_ || of_sum_) {
    forward(x, x, saved, context);
  } else {
    sublayer_->record(normed(x, saved.get<Saved>(this), context.workspace()), saved, context);
  }
}

Tensor Branch::backward_input(ConstMatrix x, ConstMatrix grad_y, ConstMatrix residual, LayerState& saved,
                              const LayerContext& context) {
  const Threads& threads = context.threads();
  auto& own = saved.get<Saved>(this);
  if (of_sum_) {
    Tensor grad = context.workspace().floats(x.rows, x.cols);
    copy_to(threads, grad_y, grad.matrix());
    of_sum_->backward(threads, own.sum.matrix(), own.sum_statistics.matrix(), {}, grad.matrix());
    own.sum = std::move(grad);
    own.sum_statistics = {};
    grad_y = residual = own.sum.matrix();
  }
  if (!adds_directly(context)) {
    Tensor grad = context.workspace().floats(x.rows, x.cols);
    scale_to(threads, grad_y, scale_, grad.matrix());
    if (const Dropout mask = dropout(context); mask.active()) {
      apply_dropout(threads, mask, context.sequences, grad.matrix(), {}, grad.matrix());
    }
    if (after_) after_->backward(threads, own.result.matrix(), own.result_statistics.matrix(), {}, grad.matrix());
    own.result = std::move(grad);
    own.result_statistics = {};
    grad_y = own.result.matrix();
  }
  Tensor grad_x = sublayer_->backward_input(grad_y, saved, context);
  if (before_) {
    before_->backward(threads, x, own.statistics.matrix(), residual, grad_x.matrix());
  } else if (!residual.empty()) {
    add_to(threads, residual, grad_x.matrix());
  }
  if (!adds_directly(context)) own.sum = {};
  return grad_x;
}

void Branch::backward_weight(Matrix x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context) {
  auto& own = saved.get<Saved>(this);
  if (before_) before_->forward(context.threads(), x, own.statistics.matrix(), x);
  if (of_sum_) grad_y = own.sum.matrix();
  sublayer_->backward_weight(x, adds_directly(context) ? grad_y : own.result.matrix(), saved, context);
}

LayerCost Branch::cost(const Workload& workload) const {
  const size_t width = owner_.spec().width;
  const double pass = kPassOperations * static_cast<double>(workload.tokens * width);
  const size_t stream = float_bytes(workload.tokens, width);
  const size_t statistics = before_ ? float_bytes(workload.tokens, kNormStatistics) : 0;
  const size_t result = after_ || of_sum_ ? stream + float_bytes(workload.tokens, kNormStatistics) : 0;
  const size_t own_gradient = reads_grad_y() ? 0 : stream;

  LayerCost cost = sublayer_->cost(workload);
  cost.forward += (reads_grad_y() ? 2 : 4) * pass;
  cost.recompute = after_ || of_sum_ ? cost.forward : cost.recompute + pass;
  cost.input += (reads_grad_y() ? 3 : 6) * pass;
  cost.weight += pass;
  cost.kept_bytes += statistics + result;
  cost.deferred_bytes += statistics + own_gradient;
  cost.forward_bytes += statistics + result;
  cost.backward_bytes += statistics + (owner_.spec().residual_dropout ? stream : own_gradient) + (of_sum_ ? stream : 0);
  return cost;
}

}  // namespace stagecoach
