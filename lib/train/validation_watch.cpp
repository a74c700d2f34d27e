#include "train/validation_watch.h"

#include <algorithm>

namespace stagecoach {

ValidationWatch::ValidationWatch(const ValidationSettings& settings, const SharedData& data,
                                 const SharedData& validation, size_t steps, size_t batch_size)
    : every_(settings.every.value_or(0)), patience_(settings.patience.value_or(SIZE_MAX)) {
  if (settings.every || validation.samples == 0) return;
  epoch_ = data.samples;
  // Enough for a curve, and no more of them than would read as many samples as training does.
  const size_t wanted = std::clamp<size_t>(steps * std::min(batch_size, data.samples) / validation.samples, 4, 10);
  const size_t epoch_steps = ceil_div(data.samples, batch_size);
  if (steps >= wanted * epoch_steps) return;
  every_ = ceil_div(steps, wanted);
  // A run of several epochs cuts each into equal parts.
  if (steps > epoch_steps) every_ = ceil_div(epoch_steps, ceil_div(epoch_steps, every_));
  restart_ = epoch_steps;
}

bool ValidationWatch::due(Progress after) const {
  return (every_ > 0 && ((after.step - 1) % restart_ + 1) % every_ == 0) ||
         (epoch_ > 0 && after.position % epoch_ == 0);
}

void ValidationWatch::add(size_t step, double loss) {
  if (best_step_ && loss >= best_loss_) {
    ++since_best_;
    return;
  }
  best_step_ = step;
  best_loss_ = loss;
  since_best_ = 0;
}

}  // namespace stagecoach
