#include "optim/optimizer.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/adamw.h"
#include "kernels/rows.h"

namespace stagecoach {

void Optimizer::add(Layer& layer, const Workspace& workspace) {
  std::vector<ParameterState>& states = states_[&layer];
  states.clear();
  for (Parameter& parameter : layer.parameters()) {
    if (!parameter.trainable()) continue;
    const Sharding sharding = rule().sharding(parameter, replicas_);
    ParameterState state{&parameter, sharding, sharding.shard_of(replica_),
                         std::vector<Tensor>(rule().state_names.size())};
    for (Tensor& tensor : state.tensors) {
      tensor = workspace.floats(1, state.own.words.size());
      fill_zero(workspace.threads, tensor.bytes());
    }
    states.push_back(std::move(state));
  }
}

const Layer* Optimizer::added(const Layer& layer) const {
  if (!states_.contains(&layer)) throw Error("layer {} was not given to Optimizer::add", layer.index());
  return &layer;
}

double Optimizer::gradient_squares(const Threads& threads, const Layer& layer) const {
  double sum = 0;
  for (const ParameterState& state : states(layer)) {
    const Range own = state.own.elements;
    sum += sum_of_squares(threads, state.parameter->gradient.floats().subspan(own.begin, own.size()));
  }
  return sum;
}

void Optimizer::update(const Threads& threads, const Layer& layer, size_t step, double learning_rate, double norm) {
  const double scale = settings_.clip > 0 ? std::min(1.0, settings_.clip / (norm + 1e-6)) : 1;
  for (ParameterState& state : states(layer)) {
    Parameter& parameter = *state.parameter;
    const Sharding::Shard& own = state.own;
    const auto apply = [&](const Sharding::Shard& some, size_t tensor_start) {
      if (some.elements.size() == 0) return;
      const auto part = [&](Tensor& tensor) {
        return tensor.floats().subspan(some.elements.begin, some.elements.size());
      };
      rule().apply(threads, settings_,
                   {.step = step,
                    .learning_rate = learning_rate,
                    .weight_decay = parameter.is_matrix() ? settings_.weight_decay : 0,
                    .gradient_scale = scale,
                    .weights = part(parameter.value),
                    .gradients = part(parameter.gradient),
                    .format = state.sharding.format(),
                    .first = some.elements.begin - tensor_start,
                    .tensors = state.tensors,
                    .words = {some.words.begin - own.words.begin, some.words.end - own.words.begin}});
    };
    if (state.sharding.format().is_floats()) {
      apply(own, own.elements.begin);
    } else {
      for (const NamedTensor& tensor : parameter.tensors) {
        apply(state.sharding.part_in(own, tensor), tensor.elements.begin);
      }
    }

    if (replicas_ == 1) {
      parameter.repack(threads);
      continue;
    }
    fill_zero(threads, parameter.gradient.bytes().first(float_bytes(1, own.elements.begin)));
    fill_zero(threads, parameter.gradient.bytes().subspan(float_bytes(1, own.elements.end)));
  }
}

}  // namespace stagecoach
