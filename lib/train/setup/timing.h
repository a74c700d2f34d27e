#pragma once

#include "plan/estimator.h"

namespace stagecoach {

/// Whether a run of so many steps is long enough for `add_timings` to pay. A lone rank has no choice that they change.
bool is_worth_timing(const PlanRequest& request, const Plan& plan, size_t steps);

/// Times the layers on every rank, and the links between the ranks. All get the same request, whose unit is an
/// operation at rank 0's `typical_core_gflops`. `plan` was made without timings, and fits.
void add_timings(World& world, const Model& model, const Plan& plan, PlanRequest& request);

}  // namespace stagecoach
