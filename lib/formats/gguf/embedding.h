#pragma once

#include "formats/gguf/draft.h"
#include "formats/gguf/family.h"
#include "text/model_use.h"

namespace stagecoach {

/// Adds the keys of a model with a sequence head. Throws an `InputError` unless `llama-server --embedding` would give
/// its vectors.
void describe_gguf_embedding(const ModelSpec& spec, const GgufFamily& family, const TextRules& rules, GgufDraft& draft);

}  // namespace stagecoach
