#pragma once

#include "formats/model_source.h"
#include "tasks/task.h"
#include "train/settings.h"

// From the user's settings to what the model and the planner are given. `train`, `eval` and `plan` share all of it.

namespace stagecoach {

/// `with_model`, for data to be learnt. What a model remembers of plain text says nothing about that.
DataOptions training_data(DataOptions data, const ModelSource& source);
/// Gives the model the task's head, and `data` its `--seq-len` or the task's default. Throws an `InputError` if the
/// model cannot take either.
void fit_to_task(const Task& task, ModelSource& source, DataOptions& data);
/// After a classifier's data has been read: gives the model a head for its labels, and holds further data to those.
void fit_to_labels(const LabelScheme& labels, ModelSource& source, DataOptions& data);
/// The positions that the model needs for data whose longest sample has `longest`.
size_t needed_positions(const DataOptions& data, size_t longest);

/// Fills in the batch size, the run's length and the learning rate's curve, where the user gave none. They depend on
/// the model and the data alone. Throws an `InputError` if the rate would have to rise to `--min-lr`.
void apply_recipe(Settings& settings, const ModelSource& source, const Task& task, size_t samples, AnswerKind answers);
/// After that.
size_t planned_steps(const Settings& settings, size_t samples);

/// The default microbatch size depends on nothing but the model, the batch, the data and the replicas, because it
/// decides the order of sums, and so the result's bits.
StepSizes step_sizes(const SizeSettings& sizes, DataProfile data, bool shares_prefixes = false, size_t full_tokens = 0);

/// The `full_tokens` of a microbatch for a large mixture, and 0 for any other model. Each microbatch reads all the
/// experts' weights from memory, so small ones cost more than a fuller pipeline gains.
size_t tokens_for_experts(const ModelSpec& spec);

/// Of settings that have had their recipe.
LearningRate learning_rate(const RateSettings& rate);

/// `choices`, with the schedule's file read if they name one.
PlanChoices plan_choices(PlanChoices choices, const OptimizerSettings& optimizer);

/// Nothing if `name` is a built-in schedule's or "auto".
std::optional<Schedule> read_schedule_file(const std::string& name);

/// `--head-slices`, or its default, which depends only on the vocabulary.
size_t head_slices(const SizeSettings& sizes, const ModelSpec& spec);

}  // namespace stagecoach
