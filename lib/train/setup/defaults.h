#pragma once

#include "formats/model_source.h"
#include "train/settings.h"

// From the user's settings to what the model and the planner are given. `train`, `eval` and `plan` share all of it.

namespace stagecoach {

/// What the sizes need to know of the data. The defaults describe plain text.
struct DataProfile {
  /// The longest and the mean sample.
  size_t longest = 0;
  size_t typical = 0;
  double target_share = 1;
  /// A sample is then a pair of sequences.
  bool preferences = false;

  static DataProfile of_text(size_t seq_len) { return {seq_len, seq_len}; }
  static DataProfile of(const DataSummary& summary, size_t seq_len);
};

FolderRules folder_rules(const Settings& settings);

/// `--seq-len` or its default. Throws an `InputError` if the model cannot take it.
size_t sequence_length(const Settings& settings, const ModelSource& source, bool examples);

/// The default microbatch size depends on nothing but the batch, the data and the replicas, because it
/// decides the order of sums, and so the result's bits.
StepSizes step_sizes(const Settings& settings, DataProfile data);

ModelOptions model_options(const Settings& settings, const ModelSource& source, size_t positions, bool training,
                           Precision precision = Precision::kF32);

LearningRate learning_rate(const Settings& settings, const ModelSource& source, bool preferences = false);

DataOptions data_options(const Settings& settings, const ModelSource& source, size_t seq_len);

/// Refuses, as it is read, a record that answering could not hold in `budget_bytes`.
void limit_records(Reading& reading, size_t budget_bytes);

/// The settings' choices, with the schedule's file read if they name one.
PlanChoices plan_choices(const Settings& settings);

/// Nothing if `name` is a built-in schedule's or "auto".
std::optional<Schedule> read_schedule_file(const std::string& name);

}  // namespace stagecoach
