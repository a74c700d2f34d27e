#pragma once

#include "train/settings.h"

namespace stagecoach {

/// How a run of these `sizes` shares prefixes, from a survey of its batches. Plain text shares none.
std::optional<SharedSizes> choose_sharing(const Settings& settings, const Model& model, const StepSizes& sizes,
                                          const Dataset& data, const Dataset* validation);

}  // namespace stagecoach
