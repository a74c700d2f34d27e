#pragma once

#include "train/settings.h"
#include "train/whole_model.h"

namespace stagecoach {

/// Writes a line of JSON for each record of `--data`, with its own fields and "output", to `--out` or else to `print`.
/// With `--resume`, it keeps the lines that `--out` already has.
void answer_file(World& world, const Settings& settings, const CompletionSettings& completion,
                 FunctionRef<void(std::string_view)> print);

}  // namespace stagecoach
