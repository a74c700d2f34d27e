#pragma once

#include "model/files/model_description.h"
#include "report/console.h"
#include "train/worker.h"

namespace stagecoach {

/// The model's files, set to stop and chat as `data` teaches. That is null on all ranks but 0.
ModelDescription describe_export(const ModelSource& source, const Dataset* data);

/// Is called on rank 0 for each folder, before that takes its name.
using CardWriter = std::function<void(const fs::path& folder, bool adapter)>;

/// Writes `--out`/model, and `--out`/adapter for LoRA, each replacing the old one in one step. Every rank takes
/// part. With snapshots they share the folder, and each writes its own weights. Otherwise those stream to rank 0.
void export_trained(World& world, const Console& console, const Settings& settings, const Worker& worker,
                    const ModelDescription& description, const CardWriter& write_card = {});

}  // namespace stagecoach
