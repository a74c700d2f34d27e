#include "model/optimizer.h"

#include <algorithm>

#include "kernels/adamw.h"
#include "kernels/rows.h"

namespace stagecoach {

void Optimizer::update(const Threads& threads, Layer& layer, size_t step, double learning_rate, double norm) const {
  const double scale = clip > 0 ? std::min(1.0, clip / (norm + 1e-6)) : 1;
  for (Parameter& parameter : layer.parameters()) {
    if (!parameter.trainable()) continue;
    const AdamWStep settings{.step = step,
                             .learning_rate = learning_rate,
                             .beta1 = beta1,
                             .beta2 = beta2,
                             .weight_decay = parameter.is_matrix() ? weight_decay : 0,
                             .gradient_scale = scale};
    const Parameter::Share own = parameter.share_of(parameter.replica);
    const auto state_of = [&](Parameter::Share some, size_t first) {
      const auto part = [](Tensor& tensor, Range range, size_t held_from) {
        return tensor.floats().subspan(range.begin - held_from, range.size());
      };
      return AdamWState{part(parameter.value, some.elements, 0), part(parameter.gradient, some.elements, 0),
                        part(parameter.first_moment, some.words, own.words.begin),
                        part(parameter.second_moment, some.words, own.words.begin), first};
    };
    if (parameter.small_moments) {
      for (const NamedTensor& tensor : parameter.tensors) {
        const Parameter::Share some = parameter.own_part(tensor);
        if (some.elements.size() > 0) {
          adamw_8bit_update(threads, settings, state_of(some, some.elements.begin - tensor.elements.begin));
        }
      }
    } else {
      adamw_update(threads, settings, state_of(own, 0));
    }
    if (parameter.replicas == 1) {
      parameter.repack(threads);
      continue;
    }
    fill_zero(threads, parameter.gradient.bytes().first(float_bytes(1, own.elements.begin)));
    fill_zero(threads, parameter.gradient.bytes().subspan(float_bytes(1, own.elements.end)));
  }
}

double gradient_squares(const Threads& threads, const Layer& layer) {
  double sum = 0;
  for (const Parameter& parameter : layer.parameters()) {
    if (parameter.gradient.empty()) continue;
    const Range own = parameter.share_of(parameter.replica).elements;
    sum += sum_of_squares(threads, parameter.gradient.floats().subspan(own.begin, own.size()));
  }
  return sum;
}

}  // namespace stagecoach
