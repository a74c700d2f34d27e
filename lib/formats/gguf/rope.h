#pragma once

#include "formats/gguf/draft.h"
#include "formats/gguf/tensors.h"

namespace stagecoach {

/// Adds the keys and tables from which llama.cpp makes the model's frequencies. Throws an `InputError` if none would.
void describe_gguf_rope(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufDraft& draft);

/// What llama.cpp divides the unscaled frequencies by, to get these.
std::vector<float> rope_divisors(float theta, std::vector<float> frequencies);

}  // namespace stagecoach
