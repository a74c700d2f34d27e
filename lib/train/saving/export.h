#pragma once

#include "model/files/model_description.h"
#include "train/worker.h"

namespace stagecoach {

/// The job's model files, set to stop and chat as the job's data teaches. Whole only on rank 0.
ModelDescription describe_export(const Job& job);

/// Writes `--out`/model, and `--out`/adapter for LoRA, each replacing the old one in one step. Every rank takes
/// part: the weights stream to rank 0 a piece at a time, so no file system need be shared.
void export_trained(World& world, const Console& console, const Job& job, const Worker& worker,
                    const ModelDescription& description);

}  // namespace stagecoach
