#pragma once

#include "plan/estimator.h"

namespace stagecoach {

/// How long to look for a better cut: about a fifth of a second, or a hundredth of one.
enum class SearchEffort : std::uint8_t { kFull, kRough };

/// The fastest plan found for the estimator's schedule that fits every rank's budget, or else the one that
/// needs least. Stages are cut between any two layers, unless the request gives the partition.
Plan choose_layout(const Estimator& estimator, SearchEffort effort = SearchEffort::kFull);

}  // namespace stagecoach
