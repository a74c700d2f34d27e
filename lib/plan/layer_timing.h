#pragma once

#include "plan/estimator.h"

namespace stagecoach {

/// Runs one layer of each kind, forward and backward, for about a quarter of a second, on made-up weights and with this
/// process's threads. Returns `RankLimits::paces` for cores of `core_gflops`, or nothing if no kind could be timed
/// within the memory that `plan` gives the rank at `position`, and in a few seconds.
std::vector<double> time_layers(const Model& model, const PlanRequest& request, const Plan& plan, size_t position,
                                double core_gflops);

/// Timings are noisy, so ranks whose paces differ little are taken for one kind of host, and each gets their mean.
/// A rank without paces gets the mean of all.
void pool_paces(std::vector<std::vector<double>>& ranks);

}  // namespace stagecoach
