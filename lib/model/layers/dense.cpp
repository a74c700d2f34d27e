#include "model/layers/dense.h"

#include <cmath>

namespace stagecoach {

Dense::Dense(Layer& owner, const DenseSpec& spec, size_t inputs, Role role)
    : spec_(spec),
      weight_(owner.parameters().emplace_back(std::vector<NamedTensor>{{spec.name + ".weight", {spec.outputs, inputs}}},
                                              Initializer{Initializer::Kind::kNormal, owner.spec().initial_deviation},
                                              role, Dtype::kF32)) {
  const size_t first = owner.parameters().size();
  if (spec.bias) bias_ = &owner.add_parameter({{spec.name + ".bias", {spec.outputs}}}, {});
  if (!spec.norm.empty()) norm_.emplace(owner, spec.norm, spec.outputs);
  for (size_t index = first; index < owner.parameters().size(); ++index) owner.parameters()[index].role = role;
}

Tensor Dense::forward(const Workspace& workspace, Tensor x, Dropout dropout, Sequences sequences, Saved& saved) const {
  const Threads& threads = workspace.threads;
  if (spec_.dropout_before && dropout.active()) apply_dropout(threads, dropout, sequences, x.matrix(), {}, x.matrix());
  Tensor y = workspace.floats(x.rows(), spec_.outputs);
  multiply(workspace, Engine::kFloats, as_is(x.matrix()), weight_.factor(), y.matrix(),
           {{}, bias_ ? bias_->value.floats() : std::span<float>()});
  saved.input = std::move(x);
  saved.expanded = y;
  if (spec_.tanh) std::ranges::transform(y.floats(), y.floats().begin(), [](float value) { return std::tanh(value); });
  if (spec_.activation) activation_forward(threads, *spec_.activation, saved.expanded.matrix(), y.matrix());
  saved.activated = y;
  if (!norm_) return y;
  saved.statistics = workspace.floats(y.rows(), kNormStatistics);
  norm_->forward(threads, y.matrix(), saved.statistics.matrix(), y.matrix());
  return y;
}

Tensor Dense::backward(const Workspace& workspace, Tensor grad, Dropout dropout, Sequences sequences, Saved& saved) {
  const Threads& threads = workspace.threads;
  if (norm_) norm_->backward(threads, saved.activated.matrix(), saved.statistics.matrix(), {}, grad.matrix());
  if (spec_.activation) {
    activation_backward(threads, *spec_.activation, saved.expanded.matrix(), grad.matrix());
    grad = std::move(saved.expanded);
  }
  if (spec_.tanh) {
    std::ranges::transform(grad.floats(), saved.activated.floats(), grad.floats().begin(),
                           [](float outer, float value) { return outer * (1 - value * value); });
  }
  if (weight_.trainable()) {
    add_outer_products(workspace, Engine::kFloats, grad.matrix(), saved.input.matrix(), weight_.gradient.matrix());
    if (bias_) add_column_sums(threads, grad.matrix(), bias_->gradient.floats());
  }
  Tensor grad_x = std::move(saved.input);
  multiply(workspace, Engine::kFloats, as_is(grad.matrix()), weight_.factor().flipped(), grad_x.matrix());
  if (spec_.dropout_before && dropout.active()) {
    apply_dropout(threads, dropout, sequences, grad_x.matrix(), {}, grad_x.matrix());
  }
  return grad_x;
}

}  // namespace stagecoach
