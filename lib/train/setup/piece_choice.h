#pragma once

#include "train/settings.h"

namespace stagecoach {

/// Why the run's microbatches cannot be cut into pieces, as the end of a sentence, if they cannot.
std::optional<std::string_view> objection_to_pieces(const Settings& settings, const DataProfile& data);

/// `sizes`, with `--piece-tokens` or its default. They depend on the model and the training data, never on the ranks.
StepSizes with_piece_rule(StepSizes sizes, const Settings& settings, const Model& model, const DataProfile& data);

}  // namespace stagecoach
