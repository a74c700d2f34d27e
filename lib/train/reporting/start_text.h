#pragma once

#include "train/setup/job.h"
#include "train/training_length.h"

namespace stagecoach {

/// The start-up summary of a training job, a preview of its examples, and any warnings. Only for rank 0.
void announce(const Console& console, const Job& job, const TrainingLength& length);

/// Counts of the samples, and of any examples that were cut or left out.
std::string describe_data(const DataSummary& summary, size_t seq_len);

}  // namespace stagecoach
