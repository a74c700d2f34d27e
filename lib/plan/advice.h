#pragma once

#include "plan/planner.h"

namespace stagecoach {

/// The fewest ranks to a pipeline at which the request fits, each with the least budget that it now has.
std::optional<size_t> fewest_ranks(const Model& model, PlanRequest request);

/// The smallest budget, in whole MiB, under which a plan that does not fit would.
inline size_t least_budget(const Plan& plan) { return round_up(plan.fullest_bytes(), kMiB); }

/// Says which rank does not fit, by how much, and what to change.
std::string explain_misfit(const Model& model, const PlanRequest& request, const Plan& plan);

/// A core's rate in large matrix products, typical of this CPU's instruction set. It is assumed, not
/// measured, so that two plans can be compared.
double typical_core_gflops();

/// What a step of `plan` would take with `int8`, the engine for 8 bits, as a share of what it takes.
double time_share_in_int8(const Model& model, const PlanRequest& request, const Plan& plan, Engine int8);

/// Says that. Empty if the model is in 8 bits already, or if they would save little.
std::string advice_on_int8(const Model& model, const PlanRequest& request, const Plan& plan, Engine int8);

double tokens_per_second(const PlanRequest& request, const Plan& plan, double core_gflops);

/// A plan is made for the longest samples. This is for those of `typical_tokens`.
double step_seconds(const Model& model, PlanRequest request, const Plan& plan, size_t typical_tokens,
                    double core_gflops);

}  // namespace stagecoach
