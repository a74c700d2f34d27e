#pragma once

#include "cli/parser.h"

namespace stagecoach {

/// The options in lines of `name = value`. A bad line is an `InputError` that names it.
ParsedOptions read_config(const Command& command, const std::string& path);

}  // namespace stagecoach
