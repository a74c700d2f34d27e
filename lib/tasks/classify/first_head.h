#pragma once

#include "tasks/classify/objective.h"
#include "tasks/task.h"

namespace stagecoach {

/// Sets a new head's weights so that it starts as a nearest-centroid classifier of the model's pooled vectors, from a
/// forward pass over some of the training data. A random head would first send noise into the trained layers. Every
/// rank must call it.
void start_head(const Preparation& run, LabelKind kind, FunctionRef<Answers(const Batch&)> answers_of);

}  // namespace stagecoach
