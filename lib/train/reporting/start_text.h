#pragma once

#include "train/setup/job.h"
#include "train/training_length.h"

namespace stagecoach {

/// The start-up summary of a training job, a preview of its examples, and any warnings. Only for rank 0.
void announce(const Console& console, const Job& job, const TrainingLength& length);

}  // namespace stagecoach
