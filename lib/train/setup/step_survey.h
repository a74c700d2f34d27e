#pragma once

#include "train/settings.h"

namespace stagecoach {

/// Adds to `sizes` what a survey of the run's batches finds: how examples share prefixes, or how full the microbatches
/// of whole texts get. Plain text needs none.
StepSizes survey_steps(StepSizes sizes, const Settings& settings, const Model& model, const Dataset& data,
                       const Dataset* validation);

}  // namespace stagecoach
