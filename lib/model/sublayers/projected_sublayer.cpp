#include "model/sublayers/projected_sublayer.h"

namespace stagecoach {

ProjectedSublayer::ProjectedSublayer(const SublayerPlace& place, size_t hidden_width, bool keeps_hidden, Dtype dtype)
    : expand_(place.owner, place.prefix, place.branch.expand, place.owner.spec().width,
              place.owner.spec().initial_deviation),
      project_(place.owner, place.prefix, place.branch.project, hidden_width,
               place.owner.spec().initial_project_deviation),
      keeps_hidden_(keeps_hidden),
      input_dtype_(dtype_of(precision_of(place.owner.engines().floats))),
      dtype_(dtype) {}

ProjectedSublayer::Saved& ProjectedSublayer::expand(Tensor x, LayerState& saved, const LayerContext& context) {
  auto& own = saved.get<Saved>(this);
  own.expanded = expand_.forward(context.workspace(), x.any_matrix(), {}, own.expand, dtype_);
  x = {};
  return own;
}

Tensor ProjectedSublayer::forward(Tensor x, ConstMatrix residual, LayerState& saved, const LayerContext& context) {
  Saved& own = expand(std::move(x), saved, context);
  inner_forward(own, saved, context);
  Tensor y = project_.forward(context.workspace(), own.hidden.any_matrix(), residual, own.project);
  if (!keeps_hidden_) own.hidden = {};
  return y;
}

void ProjectedSublayer::record(Tensor x, LayerState& saved, const LayerContext& context) {
  Saved& own = expand(std::move(x), saved, context);
  if (keeps_hidden_ || project_.adapter().width() > 0) inner_forward(own, saved, context);
  project_.adapter().record(context.workspace(), own.hidden.any_matrix(), own.project);
  if (!keeps_hidden_) own.hidden = {};
}

Tensor ProjectedSublayer::backward_input(ConstMatrix grad_y, LayerState& saved, const LayerContext& context) {
  auto& own = saved.get<Saved>(this);
  inner_backward(project_.backward_input(context.workspace(), grad_y, own.project, dtype_), own, saved, context);
  return expand_.backward_input(context.workspace(), own.expanded.any_matrix(), own.expand);
}

void ProjectedSublayer::backward_weight(ConstMatrix x, ConstMatrix grad_y, LayerState& saved,
                                        const LayerContext& context) {
  const auto& own = saved.get<Saved>(this);
  project_.backward_weight(context.workspace(), own.hidden.any_matrix(), grad_y, own.project);
  expand_.backward_weight(context.workspace(), x, own.expanded.any_matrix(), own.expand);
}

LayerCost ProjectedSublayer::cost(const Workload& workload) const {
  const size_t tokens = workload.tokens;
  const LayerCost first = expand_.cost(tokens);
  const LayerCost second = project_.cost(tokens);
  const LayerCost middle = inner_cost(workload);
  const double expanding = first.forward + kPassOperations * static_cast<double>(tokens * expand_.outputs());

  const size_t stream = float_bytes(tokens, expand_.inputs());
  const size_t expanded = tokens * expand_.outputs() * size_of(dtype_);
  const size_t hidden = tokens * project_.inputs() * size_of(dtype_);
  const size_t grad_hidden = keeps_hidden_ ? hidden : 0;
  const size_t narrow = float_bytes(tokens, expand_.adapter().width() + project_.adapter().width());
  const size_t panels = std::max(expand_.scratch_bytes(workload), project_.scratch_bytes(workload));
  const size_t inner = expanded + hidden + narrow + middle.kept_bytes;
  return {.forward = expanding + middle.forward + second.forward,
          .input = first.input + middle.input + second.input,
          .weight = first.weight + second.weight,
          .recompute = expanding + (keeps_hidden_ ? middle.forward : 0),
          .useful_flops = first.useful_flops + middle.useful_flops + second.useful_flops,
          .kept_bytes = inner - (keeps_hidden_ ? 0 : hidden),
          .deferred_bytes = inner + narrow,
          .forward_bytes = inner + std::max(middle.forward_bytes, stream + panels),
          .backward_bytes =
              inner + narrow + std::max(grad_hidden + middle.backward_bytes, std::max(grad_hidden, stream) + panels),
          .shared_bytes = middle.shared_bytes};
}

}  // namespace stagecoach
