#pragma once

#include "base/console.h"
#include "data/dataset.h"
#include "formats/model_settings.h"
#include "formats/model_source.h"

namespace stagecoach {

/// The ids that `--train-tokens` asks for, or those of an adapter that the run goes on with. Warns if the chat template
/// has tokens that the model has not learnt, and that stay frozen.
std::vector<Token> choose_trained_tokens(const Console& console, const ModelSettings& settings,
                                         const DataOptions& options, const ModelSource& source, const Dataset& data);

}  // namespace stagecoach
