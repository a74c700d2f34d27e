#include "kernels/rows.h"
#include "model/sublayers/projected_sublayer.h"

namespace stagecoach {
namespace {

/// A gated MLP whose expansion is only the gate. Its values are the block's per-layer input.
class InputGate final : public ProjectedSublayer {
 public:
  explicit InputGate(const SublayerPlace& place)
      : ProjectedSublayer(place, place.branch.expand.modules.front().outputs, false),
        activation_(place.block.activation),
        input_(place.block.layer_input.value()) {}

 private:
  Range gate_cols() const { return {0, hidden_width()}; }
  Range value_cols() const { return {hidden_width(), 2 * hidden_width()}; }

  Tensor with_values(const Tensor& gate, const LayerContext& context) const {
    Tensor both = context.workspace().floats(gate.rows(), 2 * hidden_width());
    copy_to(context.threads(), gate.matrix(), both.matrix().slice_cols(gate_cols()));
    copy_to(context.threads(), context.carried->value(input_).matrix(), both.matrix().slice_cols(value_cols()));
    return both;
  }

  void inner_forward(Intermediates& inner, LayerState& /*saved*/, const LayerContext& context) override {
    inner.hidden = Tensor(inner.expanded.shape(), context.workspace().pool);
    activation_forward(context.threads(), activation_, with_values(inner.expanded, context).matrix(),
                       inner.hidden.matrix());
  }

  void inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& /*saved*/,
                      const LayerContext& context) override {
    Tensor both = with_values(inner.expanded, context);
    activation_backward(context.threads(), activation_, both.matrix(), grad_hidden.matrix());
    copy_to(context.threads(), both.matrix().slice_cols(gate_cols()), inner.expanded.matrix());
    context.carried->add_gradient(context.workspace(), input_, both.matrix().slice_cols(value_cols()));
    inner.hidden = std::move(grad_hidden);
  }

  LayerCost inner_cost(const Workload& workload) const override {
    const double pass = kPassOperations * static_cast<double>(workload.tokens * hidden_width());
    const size_t both = float_bytes(workload.tokens, 2 * hidden_width());
    return {.forward = 4 * pass, .input = 7 * pass, .forward_bytes = both, .backward_bytes = both};
  }

  Activation activation_;
  size_t input_;
};

}  // namespace

std::unique_ptr<Sublayer> make_input_gate(const SublayerPlace& place) { return std::make_unique<InputGate>(place); }

}  // namespace stagecoach
