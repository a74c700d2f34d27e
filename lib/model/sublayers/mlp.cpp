#include "model/sublayers/projected_sublayer.h"

namespace stagecoach {
namespace {

/// Keeps only the activation's input: the backward's pass over it yields the output again.
/// Under bf16, all that lies between its two products is bfloat16.
class Mlp final : public ProjectedSublayer {
 public:
  explicit Mlp(const SublayerPlace& place)
      : ProjectedSublayer(
            place, place.block.mlp_width > 0 ? place.block.mlp_width : place.branch.expand.modules.front().outputs,
            false, dtype_of(precision_of(place.owner.engines().floats))),
        activation_(place.block.activation) {}

 private:
  void inner_forward(Intermediates& inner, LayerState& /*saved*/, const LayerContext& context) override {
    if (!context.step->training && inner.expanded.cols() == hidden_width()) {
      inner.hidden = std::move(inner.expanded);
      return activation_forward(context.threads(), activation_, inner.hidden.any_matrix(), inner.hidden.any_output());
    }
    const Tensor& expanded = inner.expanded;
    inner.hidden = Tensor({expanded.rows(), hidden_width(), expanded.shape().dtype}, context.workspace().pool);
    activation_forward(context.threads(), activation_, expanded.any_matrix(), inner.hidden.any_output());
  }

  void inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& /*saved*/,
                      const LayerContext& context) override {
    activation_backward(context.threads(), activation_, inner.expanded.any_output(), grad_hidden.any_output());
    inner.hidden = std::move(grad_hidden);
  }

  LayerCost inner_cost(const Workload& workload) const override {
    const double pass = kPassOperations * static_cast<double>(workload.tokens * hidden_width());
    return {.forward = 2 * pass, .input = 3 * pass};
  }

  Activation activation_;
};

}  // namespace

std::unique_ptr<Sublayer> make_mlp(const SublayerPlace& place) { return std::make_unique<Mlp>(place); }

}  // namespace stagecoach
