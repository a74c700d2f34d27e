#pragma once

#include "base/file.h"
#include "model/spec.h"
#include "text/model_use.h"

// The files that make a folder an embedding model to sentence-transformers.

namespace stagecoach {

/// The head that the folder's modules describe. Without any it is sentence-transformers' default: the mean for an
/// encoder, and the last token for a decoder. Their settings go to `rules`. A module or a setting that is not
/// implemented is an `InputError` that names it.
SequenceHeadSpec read_sentence_modules(const fs::path& folder, const ModelSpec& spec, TextRules& rules);

/// All but the dense modules' weights, in the form that every release of sentence-transformers reads.
void write_sentence_modules(const fs::path& folder, const SequenceHeadSpec& head, size_t width, const TextRules& rules);

}  // namespace stagecoach
