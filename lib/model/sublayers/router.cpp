#include "model/sublayers/router.h"

#include <cmath>

#include "kernels/rows.h"
#include "model/sublayers/expert_balance.h"

namespace stagecoach {

Router::Router(Layer& owner, const std::string& prefix, const RouterSpec& spec, size_t experts)
    : owner_(owner),
      routing_(spec.routing),
      logit_scale_(spec.gain.empty() ? 1 : 1 / std::sqrt(static_cast<float>(owner.spec().width))),
      scale_(spec.scale),
      weight_(owner.add_parameter({{prefix + spec.module + ".weight", {experts, owner.spec().width}}},
                                  {Initializer::Kind::kNormal, owner.spec().initial_deviation})),
      bias_(spec.bias ? &owner.add_parameter({{prefix + spec.module + ".bias", {experts}}}, {}) : nullptr),
      favour_(spec.favour.empty() ? nullptr : &owner.add_buffer(prefix + spec.favour, experts, 0)),
      expert_scales_(spec.expert_scales.empty() ? nullptr
                                                : &owner.add_parameter({{prefix + spec.expert_scales, {experts}}},
                                                                       {Initializer::Kind::kConstant, 1})) {
  owner.expert_load().tokens.resize(experts);
}

float Router::scale_of(Token expert) const {
  return expert_scales_ ? scale_ * expert_scales_->value.floats()[static_cast<size_t>(expert)] : scale_;
}

Choices Router::choose(ConstMatrix x, const LayerContext& context) const {
  const Workspace& workspace = context.workspace();
  const TensorShape slots{x.rows, routing_.chosen, Dtype::kI32};
  Choices own{.probabilities = workspace.floats(x.rows, experts()),
              .experts = Tensor(slots, workspace.pool),
              .plain_weights = workspace.floats(slots.rows, slots.cols),
              .scaled_weights = scales() ? workspace.floats(slots.rows, slots.cols) : Tensor(),
              .rows = Tensor(slots, workspace.pool),
              .starts = Tensor({1, experts() + 1, Dtype::kI32}, workspace.pool)};
  multiply(workspace, Engine::kFloats, as_is(x), weight_.factor(), own.probabilities.matrix(),
           {.bias = bias_ ? bias_->value.floats() : std::span<float>(), .scale = logit_scale_});
  choose_experts(workspace.threads, routing_, own.probabilities.matrix(),
                 favour_ ? favour_->value.floats() : std::span<float>(), own.experts.tokens(),
                 own.plain_weights.floats());
  for (size_t slot = 0; scales() && slot < slots.elements(); ++slot) {
    own.scaled_weights.floats()[slot] = own.plain_weights.floats()[slot] * scale_of(own.experts.tokens()[slot]);
  }
  sort_slots(own.experts.tokens(), own.rows.tokens(), own.starts.tokens());
  note_choices(owner_, own.experts, context);
  return own;
}

Tensor Router::backward_input(Choices& choices, std::span<float> grad_weights, const LayerContext& context) {
  const std::span<const Token> chosen = choices.experts.tokens();
  const std::span<const float> weights = choices.plain_weights.floats();
  const Matrix grad_logits = choices.probabilities.matrix();
  for (size_t slot = 0; scales() && slot < chosen.size(); ++slot) {
    if (expert_scales_ && expert_scales_->trainable()) {
      expert_scales_->gradient.floats()[static_cast<size_t>(chosen[slot])] +=
          scale_ * weights[slot] * grad_weights[slot];
    }
    grad_weights[slot] *= scale_of(chosen[slot]);
  }
  const Tensor pulls = balance_experts(owner_, choices.experts, grad_logits, context);
  for (size_t index = 0; index < pulls.rows(); ++index) {
    const Range rows = pulled_rows(context, index);
    const auto slots = [&](auto all) {
      return all.subspan(rows.begin * routing_.chosen, rows.size() * routing_.chosen);
    };
    routing_backward(context.threads(), routing_, slots(chosen), slots(weights), slots(grad_weights),
                     {pulls.matrix().row(index), pulls.cols()}, grad_logits.slice_rows(rows));
  }
  if (bias_ && bias_->trainable()) add_column_sums(context.threads(), grad_logits, bias_->gradient.floats());
  if (logit_scale_ != 1) scale_to(context.threads(), grad_logits, logit_scale_, grad_logits);
  Tensor grad_x = context.workspace().floats(grad_logits.rows, weight_.shape.cols);
  multiply(context.workspace(), Engine::kFloats, as_is(grad_logits), weight_.factor().flipped(), grad_x.matrix());
  return grad_x;
}

void Router::backward_weight(ConstMatrix x, const Choices& choices, const Workspace& workspace) {
  add_outer_products(workspace, Engine::kFloats, choices.probabilities.matrix(), x, weight_.gradient.matrix());
}

size_t Router::kept_bytes(size_t tokens) const {
  return float_bytes(tokens, experts() + routing_.chosen * (scales() ? 4 : 3)) +
         round_up(float_bytes(1, experts() + 1), BufferPool::kAlignment);
}

}  // namespace stagecoach
