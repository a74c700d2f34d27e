#include "train/training_length.h"

#include <algorithm>

namespace stagecoach {

TrainingLength::TrainingLength(const LengthSettings& length, LearningRate rate, size_t samples,
                               size_t initial_batch_size, DynamicBatching dynamic)
    : steps_(length.steps),
      epochs_(length.epochs.value_or(1)),
      samples_(samples),
      rate_(rate),
      initial_batch_size_(initial_batch_size),
      by_samples_(!steps_ && dynamic == DynamicBatching::kGlobal) {}

bool TrainingLength::finished(Progress progress) const {
  return steps_ ? progress.step >= *steps_ : progress.position >= epochs_ * samples_;
}

bool TrainingLength::overrun(Progress progress) const {
  return steps_ ? progress.step > *steps_ : progress.position > epochs_ * samples_;
}

size_t TrainingLength::total_steps(Progress progress, size_t batch_size) const {
  if (steps_) return *steps_;
  const size_t left = epochs_ * samples_ - progress.position;
  return progress.step + ceil_div(left % samples_, batch_size) + left / samples_ * ceil_div(samples_, batch_size);
}

double TrainingLength::learning_rate(Progress after) const {
  const size_t first = std::max<size_t>(rate_.warmup_steps, 1);
  const size_t start = by_samples_ ? first * std::min(initial_batch_size_, samples_) : first;
  const size_t now = by_samples_ ? after.position : after.step;
  const size_t end = by_samples_ ? epochs_ * samples_ : total_steps({}, initial_batch_size_);
  if (after.step > first && now == end) return rate_.at(after.step, 1);
  return rate_.at(after.step, now > start ? ratio(now - start, end - start) : 0);
}

}  // namespace stagecoach
