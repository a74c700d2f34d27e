#include "model/layers/branch.h"

#include <utility>

#include "kernels/rows.h"

namespace stagecoach {

Branch::Branch(const ModelSpec& spec, const ModelOptions& options, size_t index, const BranchSpec& branch,
               size_t mixed_width, bool keeps_mixed, Dtype inner)
    : Layer(spec, options, index),
      norm_(*this, prefix() + branch.norm, spec.width),
      expand_(*this, prefix(), branch.expand, spec.width, spec.initial_deviation),
      project_(*this, prefix(), branch.project, mixed_width, spec.initial_project_deviation),
      keeps_mixed_(keeps_mixed),
      inner_(inner) {}

std::string Branch::prefix() const { return spec().body_prefix + spec().block_prefix + std::to_string(block()) + "."; }

Dropout Branch::residual_dropout(const LayerContext& context) const {
  return spec().residual_dropout ? dropout(context, 0) : Dropout{};
}

void Branch::expand(Tensor input, Tape& tape, const LayerContext& context) {
  const Workspace& workspace = context.workspace();
  tape.input = std::move(input);
  tape.statistics = workspace.floats(tape.input.rows(), kNormStatistics);
  Tensor normed(tape.input.shape(), workspace.pool);
  norm_.forward(workspace.threads, tape.input.matrix(), tape.statistics.matrix(), normed.matrix());
  tape.expanded = expand_.forward(workspace, normed.matrix(), {}, tape.expand, inner_);
}

Tensor Branch::forward(Tensor input, Tape& tape, const LayerContext& context) {
  expand(std::move(input), tape, context);
  mix(tape, context);
  const Dropout mask = residual_dropout(context);
  const ConstMatrix residual = tape.input.matrix();
  Tensor output = project_.forward(context.workspace(), tape.mixed.any_matrix(),
                                   mask.active() ? ConstMatrix{} : residual, tape.project);
  if (mask.active()) {
    apply_dropout(context.threads(), mask, context.sequences, output.matrix(), residual, output.matrix());
  }
  if (!keeps_mixed_) tape.mixed = {};
  return output;
}

void Branch::record(Tensor input, Tape& tape, const LayerContext& context) {
  expand(std::move(input), tape, context);
  if (keeps_mixed_ || project_.adapter().width() > 0) mix(tape, context);
  project_.adapter().record(context.workspace(), tape.mixed.any_matrix(), tape.project);
  if (!keeps_mixed_) tape.mixed = {};
}

Tensor Branch::backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) {
  const Workspace& workspace = context.workspace();
  const ConstMatrix grad_residual = grad_output.matrix();
  if (const Dropout mask = residual_dropout(context); mask.active()) {
    tape.grad_output = Tensor(grad_output.shape(), workspace.pool);
    apply_dropout(workspace.threads, mask, context.sequences, grad_residual, {}, tape.grad_output.matrix());
  } else {
    tape.grad_output = std::move(grad_output);
  }
  unmix(project_.backward_input(workspace, tape.grad_output.matrix(), tape.project, inner_), tape, context);
  Tensor grad = expand_.backward_input(workspace, tape.expanded.any_matrix(), tape.expand);
  norm_.backward(workspace.threads, tape.input.matrix(), tape.statistics.matrix(), grad_residual, grad.matrix());
  // Adapters' gradients are too little work to hold the tape for.
  if (expand_.frozen()) backward_weight(tape, context);
  return grad;
}

void Branch::backward_weight(Tape& tape, const LayerContext& context) {
  if (tape.grad_output.empty()) return;
  const Workspace& workspace = context.workspace();
  project_.backward_weight(workspace, tape.mixed.any_matrix(), tape.grad_output.matrix(), tape.project);
  norm_.forward(workspace.threads, tape.input.matrix(), tape.statistics.matrix(), tape.input.matrix());
  expand_.backward_weight(workspace, tape.input.matrix(), tape.expanded.any_matrix(), tape.expand);
  tape = {};
}

LayerCost Branch::cost(const Workload& workload) const {
  const size_t tokens = workload.tokens;
  const LayerCost first = expand_.cost(tokens);
  const LayerCost second = project_.cost(tokens);
  const LayerCost mixing = mix_cost(workload);
  const double stream_pass = kPassOperations * static_cast<double>(tokens * spec().width);
  const double expanded_pass = kPassOperations * static_cast<double>(tokens * expand_.outputs());

  LayerCost cost;
  cost.recompute = stream_pass + expanded_pass + first.forward + (keeps_mixed_ ? mixing.forward : 0);
  cost.forward = 2 * stream_pass + expanded_pass + first.forward + mixing.forward + second.forward;
  cost.input = 3 * stream_pass + first.input + mixing.input + second.input;
  cost.weight = stream_pass + first.weight + second.weight;
  cost.useful_flops = first.useful_flops + mixing.useful_flops + second.useful_flops;

  const size_t stream = float_bytes(tokens, spec().width);
  const size_t expanded = tokens * expand_.outputs() * size_of(inner_);
  const size_t mixed = tokens * project_.inputs() * size_of(inner_);
  const size_t narrow = float_bytes(tokens, expand_.adapter().width() + project_.adapter().width());
  const size_t panels = std::max(expand_.scratch_bytes(workload), project_.scratch_bytes(workload));
  const size_t common = stream + float_bytes(tokens, kNormStatistics) + expanded + narrow + mixing.kept_bytes;
  cost.kept_bytes = common + (keeps_mixed_ ? mixed : 0);
  cost.deferred_bytes = common + mixed + stream;
  cost.forward_bytes = common + mixed + std::max(mixing.forward_bytes, stream + panels);
  const size_t grad_mixed = keeps_mixed_ ? mixed : 0;
  // Dropout would take a second copy of the output's gradient.
  cost.backward_bytes = cost.deferred_bytes + narrow + (spec().residual_dropout ? stream : 0) +
                        std::max(grad_mixed + mixing.backward_bytes, std::max(grad_mixed, stream) + panels);
  if (expand_.frozen()) {
    cost.input += std::exchange(cost.weight, 0);
    cost.deferred_bytes = 0;
  }
  return cost;
}

}  // namespace stagecoach
