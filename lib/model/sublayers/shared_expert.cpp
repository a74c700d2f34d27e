#include <cmath>
#include <numeric>

#include "kernels/rows.h"
#include "model/sublayers/projected_sublayer.h"

namespace stagecoach {
namespace {

/// A gated MLP whose result is multiplied by the sigmoid of the expansion's last output. The projection is linear, so
/// that factor goes before it.
class SharedExpert final : public ProjectedSublayer {
 public:
  explicit SharedExpert(const SublayerPlace& place)
      : ProjectedSublayer(place, place.branch.expand.modules.front().outputs, false),
        activation_(place.block.activation) {}

 private:
  Range mlp_cols() const { return {0, 2 * hidden_width()}; }

  /// Calls `visit(row, its factor)`.
  void for_each_token(const Threads& threads, ConstMatrix expanded, FunctionRef<void(Range, float)> visit) const {
    threads.for_ranges(expanded.rows, 16, [&](Range rows) {
      for (size_t row = rows.begin; row < rows.end; ++row) {
        visit({row, row + 1}, 1 / (1 + std::exp(-expanded.row(row)[mlp_cols().end])));
      }
    });
  }

  void inner_forward(Intermediates& inner, LayerState& /*saved*/, const LayerContext& context) override {
    const ConstMatrix expanded = inner.expanded.matrix();
    inner.hidden = context.workspace().floats(expanded.rows, hidden_width());
    for_each_token(context.threads(), expanded, [&](Range row, float factor) {
      const Matrix hidden = inner.hidden.matrix().slice_rows(row);
      activation_forward(Threads(), activation_, expanded.slice_rows(row).slice_cols(mlp_cols()), hidden);
      scale_to(Threads(), hidden, factor, hidden);
    });
  }

  void inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& /*saved*/,
                      const LayerContext& context) override {
    const Matrix expanded = inner.expanded.matrix();
    inner.hidden = Tensor(grad_hidden.shape(), context.workspace().pool);
    for_each_token(context.threads(), expanded, [&](Range row, float factor) {
      const ConstMatrix grad = grad_hidden.matrix().slice_rows(row);
      const Matrix hidden = inner.hidden.matrix().slice_rows(row);
      scale_to(Threads(), grad, factor, hidden);
      activation_backward(Threads(), activation_, expanded.slice_rows(row).slice_cols(mlp_cols()), hidden);
      scale_to(Threads(), hidden, factor, hidden);
      expanded.row(row.begin)[mlp_cols().end] =
          (1 - factor) * std::inner_product(grad.data, grad.data + grad.cols, hidden.data, 0.0F);
    });
  }

  LayerCost inner_cost(const Workload& workload) const override {
    const double pass = kPassOperations * static_cast<double>(workload.tokens * hidden_width());
    return {.forward = 2 * pass, .input = 4 * pass, .backward_bytes = float_bytes(workload.tokens, hidden_width())};
  }

  Activation activation_;
};

}  // namespace

std::unique_ptr<Sublayer> make_shared_expert(const SublayerPlace& place) {
  return std::make_unique<SharedExpert>(place);
}

}  // namespace stagecoach
