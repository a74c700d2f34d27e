#include "model/optimizer.h"

#include <algorithm>

#include "kernels/adamw.h"

namespace stagecoach {

void Optimizer::update(const Threads& threads, Layer& layer, size_t step, double learning_rate, double norm) const {
  const double scale = clip > 0 ? std::min(1.0, clip / (norm + 1e-6)) : 1;
  for (Parameter& parameter : layer.parameters()) {
    if (!parameter.trainable()) continue;
    adamw_update(threads,
                 {.step = step,
                  .learning_rate = learning_rate,
                  .beta1 = beta1,
                  .beta2 = beta2,
                  .weight_decay = parameter.is_matrix() ? weight_decay : 0,
                  .gradient_scale = scale},
                 {parameter.value.floats(), parameter.gradient.floats(), parameter.first_moment.floats(),
                  parameter.second_moment.floats()});
    parameter.repack(threads);
  }
}

double gradient_squares(const Threads& threads, const Layer& layer) {
  double sum = 0;
  for (const Parameter& parameter : layer.parameters()) sum += sum_of_squares(threads, parameter.gradient.floats());
  return sum;
}

}  // namespace stagecoach
