#include "model/sublayers/sandwich.h"

namespace stagecoach {

Sandwich::Sandwich(const SublayerPlace& place, size_t mixed_width, bool keeps_mixed, Dtype inner)
    : expand_(place.owner, place.prefix, place.branch.expand, place.owner.spec().width,
              place.owner.spec().initial_deviation),
      project_(place.owner, place.prefix, place.branch.project, mixed_width,
               place.owner.spec().initial_project_deviation),
      keeps_mixed_(keeps_mixed),
      inner_(inner) {}

Sandwich::Saved& Sandwich::expand(Tensor x, Slots& saved, const LayerContext& context) {
  auto& own = saved.get<Saved>(this);
  own.expanded = expand_.forward(context.workspace(), x.matrix(), {}, own.expand, inner_);
  x = {};
  return own;
}

Tensor Sandwich::forward(Tensor x, ConstMatrix residual, Slots& saved, const LayerContext& context) {
  Saved& own = expand(std::move(x), saved, context);
  mix(own, saved, context);
  Tensor y = project_.forward(context.workspace(), own.mixed.any_matrix(), residual, own.project);
  if (!keeps_mixed_) own.mixed = {};
  return y;
}

void Sandwich::record(Tensor x, Slots& saved, const LayerContext& context) {
  Saved& own = expand(std::move(x), saved, context);
  if (keeps_mixed_ || project_.adapter().width() > 0) mix(own, saved, context);
  project_.adapter().record(context.workspace(), own.mixed.any_matrix(), own.project);
  if (!keeps_mixed_) own.mixed = {};
}

Tensor Sandwich::backward_input(ConstMatrix grad_y, Slots& saved, const LayerContext& context) {
  auto& own = saved.get<Saved>(this);
  unmix(project_.backward_input(context.workspace(), grad_y, own.project, inner_), own, saved, context);
  return expand_.backward_input(context.workspace(), own.expanded.any_matrix(), own.expand);
}

void Sandwich::backward_weight(ConstMatrix x, ConstMatrix grad_y, Slots& saved, const LayerContext& context) {
  const auto& own = saved.get<Saved>(this);
  project_.backward_weight(context.workspace(), own.mixed.any_matrix(), grad_y, own.project);
  expand_.backward_weight(context.workspace(), x, own.expanded.any_matrix(), own.expand);
}

LayerCost Sandwich::cost(const Workload& workload) const {
  const size_t tokens = workload.tokens;
  const LayerCost first = expand_.cost(tokens);
  const LayerCost second = project_.cost(tokens);
  const LayerCost mixing = mix_cost(workload);
  const double expanding = first.forward + kPassOperations * static_cast<double>(tokens * expand_.outputs());

  const size_t stream = float_bytes(tokens, expand_.inputs());
  const size_t expanded = tokens * expand_.outputs() * size_of(inner_);
  const size_t mixed = tokens * project_.inputs() * size_of(inner_);
  const size_t grad_mixed = keeps_mixed_ ? mixed : 0;
  const size_t narrow = float_bytes(tokens, expand_.adapter().width() + project_.adapter().width());
  const size_t panels = std::max(expand_.scratch_bytes(workload), project_.scratch_bytes(workload));
  const size_t filling = expanded + mixed + narrow + mixing.kept_bytes;
  return {.forward = expanding + mixing.forward + second.forward,
          .input = first.input + mixing.input + second.input,
          .weight = first.weight + second.weight,
          .recompute = expanding + (keeps_mixed_ ? mixing.forward : 0),
          .useful_flops = first.useful_flops + mixing.useful_flops + second.useful_flops,
          .kept_bytes = filling - (keeps_mixed_ ? 0 : mixed),
          .deferred_bytes = filling + narrow,
          .forward_bytes = filling + std::max(mixing.forward_bytes, stream + panels),
          .backward_bytes =
              filling + narrow + std::max(grad_mixed + mixing.backward_bytes, std::max(grad_mixed, stream) + panels)};
}

}  // namespace stagecoach
