#pragma once

#include "base/console.h"
#include "cluster/hosts.h"
#include "data/split.h"
#include "plan/deployment.h"
#include "tasks/task.h"
#include "train/settings.h"

namespace stagecoach {

/// A training job as far as it can be known without ranks or weights. It makes `Job`'s choices.
class Forecast {
 public:
  /// Reads the data only if it is there and holds examples, since their lengths decide the sizes.
  Forecast(const Console& console, Settings settings);

  const ModelSource& source() const { return source_; }
  const Model& model() const { return *model_; }
  std::string_view sample_kind() const { return sample_kind_; }

  /// For so many ranks on one `host`, unless the settings give threads and a budget.
  PlanRequest request_for(size_t ranks, const RankEnvironment& host) const;
  /// What `--ranks auto` starts on `host`. If no number fits, it is the least, whose run says what is short.
  size_t fastest_ranks(RankEnvironment host) const;
  std::optional<Deployment> deploy_on(const Cluster& cluster) const;

  /// Those that `--steps` or the data's size gives, if either is known.
  std::optional<size_t> steps() const;
  /// The plan is made for the longest examples. This is for typical ones.
  double step_seconds(const PlanRequest& request, const Plan& plan, double core_gflops) const;

 private:
  StepSizes sizes_for(const SizeSettings& wanted) const;

  Settings settings_;
  ModelSource source_;
  /// Its datasets may refer to it.
  std::unique_ptr<Task> task_;
  DataProfile data_;
  /// Only if it is examples.
  DataSplit examples_;
  std::string_view sample_kind_ = "sequence";
  /// 0 if the data was not read.
  size_t samples_ = 0;
  /// The longest held-out sample, which the same buffers must take.
  size_t longest_held_out_ = 0;
  std::unique_ptr<Model> model_;
};

}  // namespace stagecoach
