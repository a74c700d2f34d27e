#pragma once

#include "formats/gguf/draft.h"
#include "formats/gguf/tensors.h"

namespace stagecoach {

/// Adds the keys that describe the model's sizes and mathematics, and the tables that its RoPE needs.
void describe_gguf_model(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufDraft& draft);

}  // namespace stagecoach
