#pragma once

#include "base/console.h"
#include "formats/adapter_base.h"
#include "formats/model_description.h"
#include "train/worker.h"

namespace stagecoach {

/// The model's files, set to stop and chat as `data` teaches. That is null on all ranks but 0.
ModelDescription describe_export(const ModelSource& source, const Dataset* data);

/// Gives the model card of the model, or of its adapter. Only rank 0 calls it.
using CardText = FunctionRef<std::string(bool adapter)>;

/// Publishes `--out`/model, and `--out`/adapter for LoRA. Every rank takes part. With snapshots they share the folder,
/// and each writes its own weights. Otherwise those stream to rank 0.
void export_trained(World& world, const Console& console, const Settings& settings, const Worker& worker,
                    const ModelDescription& description, const AdapterBase& base, CardText card);

}  // namespace stagecoach
