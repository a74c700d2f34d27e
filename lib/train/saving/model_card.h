#pragma once

#include "train/saving/manifest.h"

namespace stagecoach {

/// Writes README.md beside the weights of `step`, or their adapter: the base, the settings, the data's hash and size,
/// and the results. A folder may be published, so it has none of the data's text, and no path.
void write_model_card(const fs::path& folder, const RunState& state, const History& history, size_t step, bool adapter);

}  // namespace stagecoach
