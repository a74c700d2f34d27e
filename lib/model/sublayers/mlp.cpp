#include "model/sublayers/sandwich.h"

namespace stagecoach {
namespace {

/// Keeps only the activation's input: the backward's pass over it yields the output again.
/// Under bf16, all that lies between its two products is bfloat16.
class Mlp final : public Sandwich {
 public:
  explicit Mlp(const SublayerPlace& place)
      : Sandwich(place, place.block.mlp_width > 0 ? place.block.mlp_width : place.branch.expand.modules.front().outputs,
                 false, dtype_of(place.owner.options().precision)),
        activation_(place.block.activation) {}

 private:
  void mix(Filling& filling, Slots& /*saved*/, const LayerContext& context) override {
    const Tensor& expanded = filling.expanded;
    filling.mixed = Tensor({expanded.rows(), mixed_width(), expanded.shape().dtype}, context.workspace().pool);
    activation_forward(context.threads(), activation_, expanded.any_matrix(), filling.mixed.any_output());
  }

  void unmix(Tensor grad_mixed, Filling& filling, Slots& /*saved*/, const LayerContext& context) override {
    activation_backward(context.threads(), activation_, filling.expanded.any_output(), grad_mixed.any_output());
    filling.mixed = std::move(grad_mixed);
  }

  LayerCost mix_cost(const Workload& workload) const override {
    const double pass = kPassOperations * static_cast<double>(workload.tokens * mixed_width());
    return {.forward = 2 * pass, .input = 3 * pass};
  }

  Activation activation_;
};

}  // namespace

std::unique_ptr<Sublayer> make_mlp(const SublayerPlace& place) { return std::make_unique<Mlp>(place); }

}  // namespace stagecoach
