#pragma once

#include "base/console.h"
#include "comm/world.h"
#include "formats/model_settings.h"
#include "formats/model_source.h"

namespace stagecoach {

/// `--model`, and any `--lora-init`, on every rank. A rank that finds other files than rank 0 throws an `InputError`.
ModelSource find_model(World& world, const Console& console, ModelSettings settings);

/// `find_model` compares copies only by samples. This compares every value of the `layers` that this rank reads, unless
/// all ranks see the very same files.
void require_same_weights(World& world, const ModelSource& source, const Model& model, std::span<const size_t> layers);
/// The same for ranks that each read every layer.
void require_same_model(World& world, const ModelSource& source);

}  // namespace stagecoach
