#pragma once

#include "optim/learning_rate.h"
#include "snapshot/manifest.h"
#include "train/settings.h"

namespace stagecoach {

/// A run's length, and its learning rate along the way.
class TrainingLength {
 public:
  TrainingLength(const LengthSettings& length, LearningRate rate, size_t samples, size_t initial_batch_size,
                 DynamicBatching dynamic);

  bool finished(Progress progress) const;
  /// Whether `progress` is beyond the end, as when a resume asks for fewer steps than were taken.
  bool overrun(Progress progress) const;
  /// The whole run's steps, if the batch size stays as it is.
  size_t total_steps(Progress progress, size_t batch_size) const;
  /// For the step that ends at `after`.
  double learning_rate(Progress after) const;
  const LearningRate& rate() const { return rate_; }

 private:
  std::optional<size_t> steps_;
  size_t epochs_;
  size_t samples_;
  LearningRate rate_;
  size_t initial_batch_size_;
  /// With a changing batch size the steps in an epoch are not known ahead, so the rate follows the samples.
  bool by_samples_;
};

}  // namespace stagecoach
