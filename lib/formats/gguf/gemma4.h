#pragma once

#include "formats/gguf/tensors.h"

namespace stagecoach {

/// The keys in which Gemma 4's blocks differ from each other: their heads, windows, RoPE and MLPs.
void describe_gemma4(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufKeys& keys);

}  // namespace stagecoach
