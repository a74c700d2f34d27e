#pragma once

#include <string>

#include "data/dataset.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// The first `count` samples as the model sees them, in whole lines, with the targets between [[ and ]].
std::string preview(const Dataset& dataset, const Tokenizer& tokenizer, size_t count);

/// Counts of the samples, and of any examples that were cut or left out.
std::string describe_data(const DataSummary& summary, size_t seq_len);

/// Each source's share of an epoch, and how often that repeats it. Empty unless the sources have weights.
std::string describe_mixture(const DataSummary& summary);

}  // namespace stagecoach
