#pragma once

#include "train/settings.h"

namespace stagecoach {

/// Adds to `sizes` how the run shares prefixes, from a survey of its batches. Plain text shares none.
StepSizes choose_sharing(StepSizes sizes, const Settings& settings, const Model& model, const Dataset& data,
                         const Dataset* validation);

}  // namespace stagecoach
