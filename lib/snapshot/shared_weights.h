#pragma once

#include "formats/weight_stream.h"
#include "runtime/worker.h"

namespace stagecoach {

/// Every rank writes its own layers into one safetensors file, in a folder that all of them see. `path` and `passed`
/// are rank 0's.
void write_weights_together(World& world, const Worker& worker, const WeightStream& stream, std::string path,
                            std::span<const PassedTensor> passed);

}  // namespace stagecoach
