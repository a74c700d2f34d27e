#pragma once

#include "base/console.h"
#include "cluster/hosts.h"
#include "plan/estimator.h"
#include "train/setup/shared_data.h"

namespace stagecoach {

/// Decides everything that is decided before any weight is allocated, alike on every rank.
/// Whatever is wrong with the settings, the model or the data is an `InputError` here.
class Job {
 public:
  enum class Kind { kTraining, kEvaluation };

  Job(World& world, const Console& console, Settings settings, Kind kind);

  const Settings& settings() const { return settings_; }
  const HostSurvey& survey() const { return survey_; }
  const ModelSource& source() const { return source_; }
  const Model& model() const { return *model_; }
  size_t seq_len() const { return seq_len_; }
  const SharedData& data() const { return data_; }
  const SharedData& validation() const { return validation_; }
  /// For the reference of preferences.
  SharedData& data() { return data_; }
  SharedData& validation() { return validation_; }
  const PlanRequest& request() const { return request_; }
  const Plan& plan() const { return plan_; }

 private:
  void open_data(World& world, bool examples, Kind kind);
  void describe_model(Kind kind);
  /// Tells the planner of ranks that already hold more than it assumes, or will as their records grow.
  void add_measured_base(World& world);

  Settings settings_;
  HostSurvey survey_;
  ModelSource source_;
  size_t seq_len_ = 0;
  SharedData data_;
  SharedData validation_;
  std::unique_ptr<Model> model_;
  PlanRequest request_;
  Plan plan_;
};

}  // namespace stagecoach
