#include "model/optimizer.h"

#include <algorithm>

#include "kernels/adamw.h"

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
    const auto state_of = [&](Range elements, Range words) {
      const auto part = [](Tensor& tensor, Range range) { return tensor.floats().subspan(range.begin, range.size()); };
      return AdamWState{part(parameter.value, elements), part(parameter.gradient, elements),
                        part(parameter.first_moment, words), part(parameter.second_moment, words)};
    };
    if (parameter.small_moments) {
      for (const NamedTensor& tensor : parameter.tensors) {
        adamw_8bit_update(threads, settings, state_of(tensor.elements, parameter.moment_words(tensor)));
      }
    } else {
      const Range all{0, parameter.shape.elements()};
      adamw_update(threads, settings, state_of(all, all));
    }
    parameter.repack(threads);
  }
}

double gradient_squares(const Threads& threads, const Layer& layer) {
  double sum = 0;
  for (const Parameter& parameter : layer.parameters()) sum += sum_of_squares(threads, parameter.gradient.floats());
  return sum;
}

}  // namespace stagecoach
