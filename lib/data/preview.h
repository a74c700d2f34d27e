#pragma once

#include <string>

#include "data/dataset.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// The first `count` samples as the model sees them, in whole lines, with the targets between [[ and ]].
std::string preview(const Dataset& dataset, const Tokenizer& tokenizer, size_t count);

}  // namespace stagecoach
