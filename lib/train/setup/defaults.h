#pragma once

#include "formats/model_source.h"
#include "tasks/task.h"
#include "train/settings.h"

// From the user's settings to what the model and the planner are given. `train`, `eval` and `plan` share all of it.

namespace stagecoach {

/// `data` for this model, with `--seq-len` or the task's default. Throws an `InputError` if the model cannot take that.
DataOptions resolve_data(DataOptions data, const ModelSource& source, const Task& task);

/// The default microbatch size depends on nothing but the batch, the data and the replicas, because it
/// decides the order of sums, and so the result's bits.
StepSizes step_sizes(const SizeSettings& sizes, DataProfile data);

LearningRate learning_rate(const RateSettings& rate, const ModelSource& source, bool lora, const Task& task);

/// `choices`, with the schedule's file read if they name one.
PlanChoices plan_choices(PlanChoices choices, const OptimizerSettings& optimizer);

/// Nothing if `name` is a built-in schedule's or "auto".
std::optional<Schedule> read_schedule_file(const std::string& name);

}  // namespace stagecoach
