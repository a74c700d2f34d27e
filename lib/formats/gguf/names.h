#pragma once

#include <string>
#include <vector>

#include "formats/gguf/family.h"

// llama.cpp's names for a model's modules.

namespace stagecoach {

/// For a module of a block, other than an expert's. One that llama.cpp lacks is an `InputError`.
std::string module_in_gguf(const std::string& module, const BlockSpec& block, const GgufFamily& family);

/// For an expert's module: the stacks that get it, or each a half of it.
std::vector<std::string> experts_in_gguf(std::string_view module);

std::string outer_module_in_gguf(const std::string& module, const ModelSpec& spec, const GgufFamily& family);

}  // namespace stagecoach
