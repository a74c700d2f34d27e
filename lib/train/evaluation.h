#pragma once

#include "infer/scoring.h"
#include "train/settings.h"

namespace stagecoach {

/// The loss of `settings.model.name` on all of `settings.data.files`, on every rank.
Evaluation evaluate_model(World& world, const Settings& settings);

}  // namespace stagecoach
