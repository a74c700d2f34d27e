#pragma once

#include "model/layers/branch.h"

namespace stagecoach {

/// Keeps only the activation's input: the backward's pass over it yields the output again.
/// Under bf16, all that lies between its two products is bfloat16.
class Mlp final : public Branch {
 public:
  Mlp(const ModelSpec& spec, const ModelOptions& options, size_t index)
      : Branch(spec, options, index, spec.mlp, inner_width(spec), false, dtype_of(options.precision)) {}

 private:
  static size_t inner_width(const ModelSpec& spec) { return spec.mlp.expand.modules.front().outputs; }

  void mix(Tape& tape, const LayerContext& context) override {
    tape.mixed =
        Tensor({tape.expanded.rows(), inner_width(spec()), tape.expanded.shape().dtype}, context.workspace().pool);
    activation_forward(context.threads(), spec().activation, tape.expanded.any_matrix(), tape.mixed.any_output());
  }

  void unmix(Tensor grad_mixed, Tape& tape, const LayerContext& context) override {
    activation_backward(context.threads(), spec().activation, tape.expanded.any_output(), grad_mixed.any_output());
    tape.mixed = std::move(grad_mixed);
  }

  LayerCost mix_cost(const Workload& workload) const override {
    const double pass = kPassOperations * static_cast<double>(workload.tokens * inner_width(spec()));
    return {.forward = 2 * pass, .input = 3 * pass};
  }
};

}  // namespace stagecoach
