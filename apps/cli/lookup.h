#pragma once

#include "cli/command.h"

// Finding what the user named, and what to say when there is no such thing.

namespace stagecoach {

OptionsByName options_of(const Command& command);

/// The message for a `flag` that the command lacks.
std::string unknown_option(const Command& command, std::string_view flag);

/// "Did you mean ...?", with a space before it, if one of `known` is near `word`.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

}  // namespace stagecoach
