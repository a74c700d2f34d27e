#pragma once

#include "tasks/task.h"

namespace stagecoach {

struct Evaluation {
  /// The mean over the terms of the task's objective.
  double loss = 0;
  size_t targets = 0;
};

/// Over every sample of `data`, on every rank.
Evaluation evaluate(World& world, Worker& worker, Task& task, const SharedData& data, const StepSizes& sizes);

}  // namespace stagecoach
