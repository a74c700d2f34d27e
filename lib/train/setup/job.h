#pragma once

#include "base/console.h"
#include "cluster/hosts.h"
#include "plan/estimator.h"
#include "runtime/shared_data.h"
#include "tasks/task.h"
#include "train/settings.h"
#include "train/setup/defaults.h"

namespace stagecoach {

/// Decides everything that is decided before any weight is allocated, alike on every rank.
/// Whatever is wrong with the settings, the model or the data is an `InputError` here.
class Job {
 public:
  enum class Kind { kTraining, kEvaluation };

  Job(World& world, const Console& console, Settings settings, Kind kind);

  /// They no longer change.
  const Settings& settings() const { return settings_; }
  const HostSurvey& survey() const { return survey_; }
  const ModelSource& source() const { return source_; }
  const Model& model() const { return *model_; }
  /// The longest that a sequence may be: `--seq-len`, or what the data needs if only the model limits it.
  size_t seq_len() const { return positions_; }
  Task& task() const { return *task_; }
  LearningRate rate() const { return learning_rate(settings_.rate); }
  const SharedData& data() const { return data_; }
  const SharedData& validation() const { return validation_; }
  const PlanRequest& request() const { return request_; }
  const Plan& plan() const { return plan_; }
  /// Whether the request has timings of the ranks and their links.
  bool timed() const { return timed_; }
  /// Of a step of typical samples, as the plan has it.
  double planned_step_seconds() const;

 private:
  void open_data(World& world, Kind kind);
  /// Throws an `InputError` if the validation loss would be of another objective.
  void require_comparable() const;
  /// Warns of held-out data that flatters the model, and chooses nothing by a split that is too small.
  void judge_validation(World& world, const Console& console);
  void describe_model(Kind kind);
  /// Tells the planner of ranks that already hold more than it assumes, or will as their records grow.
  void add_measured_base(World& world);
  /// Plans again, if the run is long enough. That changes no bit of the result.
  void plan_by_timings(World& world);

  Settings settings_;
  HostSurvey survey_;
  ModelSource source_;
  std::unique_ptr<Task> task_;
  size_t positions_ = 0;
  SharedData data_;
  SharedData validation_;
  std::unique_ptr<Model> model_;
  PlanRequest request_;
  Plan plan_;
  bool timed_ = false;
};

}  // namespace stagecoach
