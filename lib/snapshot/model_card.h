#pragma once

#include "snapshot/manifest.h"

namespace stagecoach {

/// For the weights of `step`, or their adapter: the base, the settings, the data's hash and size, and the results. A
/// folder may be published, so it has none of the data's text, and no path.
std::string model_card(const RunState& state, const History& history, size_t step, bool adapter);

}  // namespace stagecoach
