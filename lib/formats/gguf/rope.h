#pragma once

#include "formats/gguf/tensors.h"

namespace stagecoach {

/// Adds the keys and tables from which llama.cpp makes the model's frequencies. Throws an `InputError` if none would.
void describe_gguf_rope(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufKeys& keys);

}  // namespace stagecoach
