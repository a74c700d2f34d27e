#pragma once

#include "plan/checkpoint_choice.h"

namespace stagecoach {

/// Some ways to cut the model into stages on these ranks, from the best of which a search can start. If the request
/// gives the partition, that is the only one.
std::vector<std::vector<Range>> first_cuts(const Estimator& estimator, Aim aim, const std::vector<size_t>& placement);

}  // namespace stagecoach
