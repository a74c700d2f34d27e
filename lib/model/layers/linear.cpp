#include "model/layers/linear.h"

#include <utility>

#include "kernels/convert.h"
#include "kernels/rows.h"

namespace stagecoach {
namespace {

std::vector<NamedTensor> biases_of(const std::string& prefix, const LinearSpec& linear) {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, outputs] : linear.modules) tensors.push_back({prefix + name + ".bias", {outputs}});
  return tensors;
}

}  // namespace

Linear::Linear(Layer& owner, const std::string& prefix, const LinearSpec& linear, size_t inputs, float deviation)
    : inputs_(inputs),
      engine_(owner.engines().linear()),
      runs_(add_runs(owner, prefix, linear, inputs, deviation)),
      bias_(linear.bias ? &owner.add_parameter(biases_of(prefix, linear), {}) : nullptr),
      adapter_(owner, prefix, linear, inputs, weights()) {
  const std::optional<LoraSettings>& lora = owner.options().lora;
  if (lora && lora->layout.dora && adapter_.width() > 0) dora_.emplace(owner, adapter_, *runs_.front().weight);
}

std::vector<Linear::Run> Linear::add_runs(Layer& owner, const std::string& prefix, const LinearSpec& linear,
                                          size_t inputs, float deviation) {
  const bool transposed = owner.spec().transposed_weights;
  // DoRA finds its norms in one product.
  const bool whole = owner.options().lora && owner.options().lora->layout.dora;
  const auto name_of = [&](size_t index) { return prefix + linear.modules[index].name + ".weight"; };
  std::vector<Run> runs;
  std::vector<NamedTensor> tensors;
  Range outputs;
  for (size_t index = 0; index < linear.modules.size(); ++index) {
    const size_t count = linear.modules[index].outputs;
    tensors.push_back({name_of(index), {transposed ? inputs : count, transposed ? count : inputs}});
    outputs.end += count;
    const bool last = index + 1 == linear.modules.size();
    if (!last && (whole || owner.keeps_codes_of(name_of(index)) == owner.keeps_codes_of(name_of(index + 1)))) continue;
    runs.push_back({&owner.add_weight(std::exchange(tensors, {}), deviation, transposed), outputs});
    outputs.begin = outputs.end;
  }
  return runs;
}

std::vector<Parameter*> Linear::weights() const {
  std::vector<Parameter*> all(runs_.size());
  std::ranges::transform(runs_, all.begin(), &Run::weight);
  return all;
}

void Linear::product(const Workspace& workspace, AnyMatrix x, const AdapterTape& tape, Epilogue epilogue,
                     AnyOutput y) const {
  if (adapter_.width() > 0) {
    adapter_.start_output(workspace, tape, epilogue.residual, y);
    epilogue.residual = y;
  }
  for (const auto& [weight, cols] : runs_) {
    multiply(workspace, engine_, as_is(x), weight->factor(), y.slice_cols(cols), epilogue.slice({0, y.rows}, cols));
  }
}

Tensor Linear::unscaled(const Workspace& workspace, AnyMatrix x, const AdapterTape& tape) const {
  Tensor y = workspace.floats(x.rows, outputs());
  product(workspace, x, tape, {}, y.any_output());
  return y;
}

Tensor Linear::forward(const Workspace& workspace, AnyMatrix x, AnyMatrix residual, AdapterTape& tape,
                       Dtype dtype) const {
  const std::span<const float> bias = bias_ ? bias_->value.floats() : std::span<float>();
  Tensor y({x.rows, outputs(), dtype}, workspace.pool);
  adapter_.record(workspace, x, tape);
  if (!dora_) {
    product(workspace, x, tape, {residual, bias}, y.any_output());
    return y;
  }
  Tensor sum = dora_->scaled(workspace, unscaled(workspace, x, tape).any_matrix());
  add_bias(workspace.threads, sum.matrix(), bias, sum.matrix());
  if (!residual.empty()) {
    Tensor floats(sum.shape(), workspace.pool);
    widen(residual, floats.matrix());
    add_to(workspace.threads, floats.matrix(), sum.matrix());
  }
  copy_to(workspace.threads, sum.matrix(), y.any_output());
  return y;
}

Tensor Linear::backward_input(const Workspace& workspace, AnyMatrix grad_y, AdapterTape& tape, Dtype dtype) const {
  const Tensor scaled = dora_ ? dora_->scaled(workspace, grad_y) : Tensor();
  if (dora_) grad_y = scaled.any_matrix();
  Tensor grad_x({grad_y.rows, inputs_, dtype}, workspace.pool);
  const bool adapted = adapter_.width() > 0;
  if (adapted) adapter_.start_input_gradient(workspace, grad_y, tape, grad_x.any_output());
  for (const auto& [weight, cols] : runs_) {
    multiply(workspace, engine_, as_is(grad_y.slice_cols(cols)), weight->factor().flipped(), grad_x.any_output(),
             {adapted || cols.begin > 0 ? grad_x.any_matrix() : AnyMatrix()});
  }
  return grad_x;
}

void Linear::backward_weight(const Workspace& workspace, AnyMatrix x, AnyMatrix grad_y, const AdapterTape& tape) {
  if (dora_) {
    dora_->backward(workspace, unscaled(workspace, x, tape).matrix(), grad_y);
    return adapter_.backward_weight(workspace, x, dora_->scaled(workspace, grad_y).any_matrix(), tape);
  }
  adapter_.backward_weight(workspace, x, grad_y, tape);
  if (frozen()) return;
  Parameter& weight = *runs_.front().weight;
  const bool by_input = weight.use.inputs_in_rows;
  add_outer_products(workspace, engine_, by_input ? x : grad_y, by_input ? grad_y : x, weight.gradient.matrix());
  if (bias_) add_column_sums(workspace.threads, grad_y, bias_->gradient.floats());
}

size_t Linear::scratch_bytes(const Workload& workload) const {
  const auto [tokens, threads] = std::pair(workload.tokens, workload.threads);
  const TensorShape& shape = runs_.front().weight->shape;
  const size_t rows = dora_ ? std::max(tokens, dora_->extra_rows()) : tokens;
  return (dora_ ? dora_->scratch_bytes(tokens) : 0) +
         std::max({product_scratch_bytes(engine_, rows, std::max(inputs_, outputs()), threads),
                   frozen() ? 0 : outer_products_scratch_bytes(engine_, tokens, shape.rows, shape.cols, threads),
                   adapter_.scratch_bytes(workload, inputs_, outputs())});
}

LayerCost Linear::cost(size_t tokens) const {
  const double product =
      product_operations(tokens, inputs_, outputs(), engine_) + banding_operations(*runs_.front().weight);
  const double adapter =
      adapter_.operations(tokens) + (dora_ ? product_operations(dora_->extra_rows(), inputs_, outputs(), engine_) : 0);
  const size_t multiplied = (frozen() ? 2 : 3) * inputs_ * outputs() + 3 * adapter_.elements();
  return {.forward = product + adapter,
          .input = product + adapter,
          .weight = (frozen() && !dora_ ? 0 : product) + adapter,
          .useful_flops = 2 * static_cast<double>(tokens) * static_cast<double>(multiplied)};
}

}  // namespace stagecoach
