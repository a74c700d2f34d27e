#pragma once

#include "plan/partition.h"

namespace stagecoach {

/// Makes every choice that the request leaves open. Of the schedules within 2% of the fastest that fits, the
/// one with the least memory wins. If none fits, the result is the plan that comes nearest.
/// Choices that contradict each other or the model are an `InputError`, or a `ScheduleError` for a schedule's counts.
Plan make_plan(const Model& model, const PlanRequest& request, SearchEffort effort = SearchEffort::kFull);

/// A quick plan, for comparing numbers of ranks. Nothing if the model, or a schedule or partition that the user fixed,
/// needs another number.
std::optional<Plan> rough_plan(const Model& model, const PlanRequest& request);

/// For the same job as `plan`, which fits, once the request has timings. The result fits too.
Plan plan_again(const Model& model, const PlanRequest& request, const Plan& plan);

/// `plan`'s layout and kind of schedule, for other batch or microbatch sizes.
Plan resize_plan(const Model& model, PlanRequest request, const Plan& plan, StepSizes sizes);

/// Stages are runs of layers, so there cannot be more of them.
inline size_t most_stages(const Model& model) { return model.layers().size(); }

}  // namespace stagecoach
