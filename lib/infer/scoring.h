#pragma once

#include <optional>

#include "tasks/task.h"

namespace stagecoach {

struct Evaluation {
  /// The mean over the terms of the task's objective.
  double loss = 0;
  size_t terms = 0;
  /// The task's own figures, over all samples, and then the loss of each source that is scored.
  Metrics metrics{};
  /// A classifier's.
  std::optional<AnswerScores> answers{};
  ModelUse use = ModelUse::kGenerate;
};

/// Over every sample of `data`, on every rank, with its progress if it takes a while. Between batches every rank asks
/// `stops`, and if that says so there is no result.
std::optional<Evaluation> evaluate(World& world, Worker& worker, Task& task, const SharedData& data,
                                   const StepSizes& sizes, FunctionRef<bool()> stops);

}  // namespace stagecoach
