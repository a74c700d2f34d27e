#pragma once

#include "plan/cluster.h"
#include "report/console.h"
#include "train/setup/defaults.h"

namespace stagecoach {

/// A training job as far as it can be known without ranks or weights. It makes `Job`'s choices.
class Forecast {
 public:
  /// Reads the data only if it is there and holds examples, since their lengths decide the sizes.
  Forecast(const Console& console, Settings settings);

  const ModelSource& source() const { return source_; }
  const Model& model() const { return *model_; }

  /// For so many ranks on this host, unless the settings give threads and a budget.
  PlanRequest request_for(size_t ranks) const;
  std::optional<Deployment> deploy_on(const Cluster& cluster) const;

 private:
  Settings settings_;
  ModelSource source_;
  DataShape data_;
  std::unique_ptr<Model> model_;
};

}  // namespace stagecoach
