#pragma once

#include "cli/parser.h"

namespace stagecoach {

/// The options for `command` in lines of `name = value`: those at the top, and over them those in its own `[section]`.
/// A line that is bad for `all` commands is an `InputError` that names it.
ParsedOptions read_config(const Command& command, const std::vector<Command>& all, const std::string& path);

}  // namespace stagecoach
