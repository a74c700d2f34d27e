#pragma once

#include "train/setup/shared_data.h"
#include "train/worker.h"

namespace stagecoach {

struct Evaluation {
  /// The mean over the targets, or over the pairs of preferences.
  double loss = 0;
  size_t targets = 0;
};

/// Over every sample of `data`.
Evaluation evaluate(World& world, Worker& worker, const SharedData& data, const StepSizes& sizes);

/// The loss of `settings.model` on all of `settings.data`, on every rank.
Evaluation evaluate_model(World& world, const Settings& settings);

}  // namespace stagecoach
