#pragma once

#include "data/dataset.h"
#include "data/whole/text_records.h"
#include "text/whole_text.h"

namespace stagecoach {

/// The samples of a classifier or an embedding model. A labelled text or pair is one sequence. A query, its positive
/// and its negatives are one each, and a record with fewer negatives than others has empty sequences in their place.
/// A token that is pooled has the label 0.
std::unique_ptr<Dataset> open_whole_texts(const DataOptions& options, TextShape shape, const Threads& threads);

/// For the model and the length that `options` give.
WholeTextEncoder whole_text_encoder(const DataOptions& options);

/// Says how many texts were cut to `longest` tokens.
std::string cut_warning(size_t texts, size_t longest);

}  // namespace stagecoach
