#pragma once

#include "runtime/shared_data.h"
#include "snapshot/manifest.h"
#include "train/settings.h"

namespace stagecoach {

/// When a run validates, and what its validations have shown.
class ValidationWatch {
 public:
  ValidationWatch(const ValidationSettings& settings, const SharedData& data, const SharedData& validation,
                  size_t steps, size_t batch_size);

  /// The end of a run is due too.
  bool due(Progress after) const;
  void add(size_t step, double loss);

  std::optional<size_t> best_step() const { return best_step_; }
  bool out_of_patience() const { return since_best_ >= patience_; }

 private:
  /// In steps, and in samples. 0 for never.
  size_t every_ = 0;
  size_t epoch_ = 0;
  /// `every_` counts from the start of each run of so many steps.
  size_t restart_ = SIZE_MAX;
  size_t patience_;
  std::optional<size_t> best_step_;
  double best_loss_ = 0;
  size_t since_best_ = 0;
};

}  // namespace stagecoach
