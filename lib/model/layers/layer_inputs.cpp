#include "model/layers/layer_inputs.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace stagecoach {
namespace {

constexpr float kMeanScale = 1 / std::numbers::sqrt2_v<float>;

}  // namespace

LayerInputs::LayerInputs(Layer& owner)
    : spec_(owner.spec()),
      engine_(owner.engines().linear()),
      row_scale_(std::sqrt(static_cast<float>(spec_.layer_inputs.width))),
      projection_scale_(1 / std::sqrt(static_cast<float>(spec_.width))),
      table_(owner.add_savable({spec_.body_prefix + spec_.layer_inputs.table + ".weight",
                                {spec_.layer_inputs.rows, spec_.blocks * spec_.layer_inputs.width}},
                               {Initializer::Kind::kNormal, spec_.initial_deviation})),
      projection_(owner, spec_.body_prefix, {{{spec_.layer_inputs.projection, table_.shape.cols}}}, spec_.width,
                  spec_.initial_deviation),
      norm_(owner, spec_.body_prefix + spec_.layer_inputs.norm, spec_.layer_inputs.width) {
  if (table_.shape.rows >= spec_.vocab_size) return;
  throw InputError("the model has {} tokens, but \"vocab_size_per_layer_input\" gives per-layer inputs to only {}.",
                   spec_.vocab_size, table_.shape.rows);
}

Tensor LayerInputs::projected(ConstMatrix x, AdapterTape& tape, const Workspace& workspace) const {
  Tensor y = projection_.forward(workspace, x, {}, tape);
  scale_to(workspace.threads, y.matrix(), projection_scale_, y.matrix());
  return y;
}

void LayerInputs::forward(std::span<const Token> ids, ConstMatrix x, const LayerContext& context) const {
  const Workspace& workspace = context.workspace();
  const Threads& threads = workspace.threads;
  AdapterTape unused;
  Tensor normed = projected(x, unused, workspace);
  Tensor statistics = workspace.floats(x.rows, spec_.blocks * kNormStatistics);
  norm_.forward(threads, normed.matrix(), statistics.matrix(), normed.matrix());
  for (size_t block = 0; block < spec_.blocks; ++block) {
    Tensor input = workspace.floats(x.rows, spec_.layer_inputs.width);
    gather_rows(threads, table_.value.any_matrix().slice_cols(cols_of(block)), ids, input.matrix());
    scale_to(threads, input.matrix(), row_scale_, input.matrix());
    add_to(threads, normed.matrix().slice_cols(cols_of(block)), input.matrix());
    scale_to(threads, input.matrix(), kMeanScale, input.matrix());
    context.carried->value(carried_for(block)) = std::move(input);
  }
}

void LayerInputs::backward(std::span<const Token> ids, ConstMatrix x, Matrix grad_x, const LayerContext& context) {
  const Workspace& workspace = context.workspace();
  const Threads& threads = workspace.threads;
  Tensor grad = workspace.floats(x.rows, table_.shape.cols);
  for (size_t block = 0; block < spec_.blocks; ++block) {
    Tensor own = context.carried->take_gradient(carried_for(block));
    scale_to(threads, own.matrix(), kMeanScale, grad.matrix().slice_cols(cols_of(block)));
    if (!table_.trainable()) continue;
    scale_to(threads, own.matrix(), kMeanScale * row_scale_, own.matrix());
    for (size_t row = 0; row < ids.size(); ++row) {
      if (ids[row] == spec_.padding_token) std::fill_n(own.matrix().row(row), own.cols(), 0.0F);
    }
    scatter_add_rows(threads, own.matrix(), ids, table_.gradient.matrix().slice_cols(cols_of(block)));
  }

  AdapterTape tape;
  const Tensor before_norm = projected(x, tape, workspace);
  Tensor statistics = workspace.floats(x.rows, spec_.blocks * kNormStatistics);
  norm_.forward(threads, before_norm.matrix(), statistics.matrix(), Tensor(grad.shape(), workspace.pool).matrix());
  norm_.backward_groups(workspace, before_norm.matrix(), statistics.matrix(), grad.matrix());
  scale_to(threads, grad.matrix(), projection_scale_, grad.matrix());
  add_to(threads, projection_.backward_input(workspace, grad.matrix(), tape).matrix(), grad_x);
  projection_.backward_weight(workspace, x, grad.matrix(), tape);
}

LayerCost LayerInputs::cost(const Workload& workload) const {
  const LayerCost product = projection_.cost(workload.tokens);
  const double pass = kPassOperations * static_cast<double>(workload.tokens * table_.shape.cols);
  const size_t all = float_bytes(workload.tokens, table_.shape.cols);
  const size_t small = float_bytes(workload.tokens, spec_.blocks * kNormStatistics + 2 * projection_.adapter().width());
  const size_t panels = projection_.scratch_bytes(workload);
  const size_t forward_panels = projection_.adapter().width() > 0
                                    ? panels
                                    : product_scratch_bytes(engine_, workload.tokens, spec_.width, workload.threads);
  return {.forward = product.forward + 5 * pass,
          .input = product.operations() + 8 * pass,
          .useful_flops = product.useful_flops,
          // The product is over before the carried tensors are made.
          .forward_bytes = std::max(all, forward_panels) + small,
          .backward_bytes = 2 * all + std::max(all, float_bytes(workload.tokens, spec_.width) + panels) + small};
}

}  // namespace stagecoach
