#pragma once

#include "model/files/model_source.h"
#include "report/console.h"
#include "train/settings.h"

namespace stagecoach {

/// `--model`, and any `--lora-init`, on every rank. A rank that finds other files than rank 0 throws an `InputError`.
ModelSource find_model(World& world, const Console& console, const Settings& settings);

}  // namespace stagecoach
