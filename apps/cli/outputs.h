#pragma once

#include "cli/command.h"

namespace stagecoach {

/// Throws an `InputError` if a file that one option writes is one that another option reads, by any name or link.
/// `config` is the `--config` file, or empty.
void require_distinct_outputs(const Command& command, const GivenOptions& given, const fs::path& config);

}  // namespace stagecoach
