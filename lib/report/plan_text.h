#pragma once

#include "formats/model_source.h"
#include "plan/estimator.h"

// Descriptions of a job for people, which `train` and `plan` share.

namespace stagecoach {

/// The runs of layers that a rank of the pipeline holds, such as "embedding to MLP 2; attention 9 to head".
std::string describe_holdings(const ModelSpec& spec, const Layout& layout, size_t rank);

/// A labelled line each for the model, the step's sizes, the schedule and the checkpoints, then a table of the ranks.
std::string describe_plan(const ModelSource& source, const Model& model, const PlanRequest& request, const Plan& plan,
                          std::string_view sample_kind);

/// With its remedy, if some rank has far more work than the mean.
std::optional<std::string> imbalance_warning(const PlanRequest& request, const Plan& plan);

}  // namespace stagecoach
