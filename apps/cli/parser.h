#pragma once

#include "cli/command.h"

namespace stagecoach {

struct ParsedOptions {
  GivenOptions given;
  /// For the options that came from a `--config` file, the place, such as "run.conf, line 3".
  std::map<std::string, std::string> places;
  /// That file, or empty.
  fs::path config;
};

/// The options in `words`, and under them those of a `--config` file. Throws an `InputError`.
ParsedOptions parse_options(const Command& command, const std::vector<std::string>& words);

/// Hands each option its words, and checks that the required ones are there and that no output is an input.
void take_options(const Command& command, const ParsedOptions& parsed);

}  // namespace stagecoach
