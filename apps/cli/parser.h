#pragma once

#include "cli/command.h"

namespace stagecoach {

struct ParsedOptions {
  GivenOptions given;
  /// For the options that were not typed, the place, such as "run.conf, line 3".
  std::map<std::string, std::string> places;
  /// The `--config` file, or empty.
  fs::path config;
};

/// The options in `words`, and under them those of a `--config` file. Throws an `InputError`.
ParsedOptions parse_options(const Command& command, const std::vector<Command>& all,
                            const std::vector<std::string>& words);

/// Puts `upper` over `lower`. Either of two alternatives replaces both.
ParsedOptions overlay(const Command& command, ParsedOptions lower, const ParsedOptions& upper);
/// Puts the `recalled` options under those that were parsed.
void add_recalled(const Command& command, const RecalledOptions& recalled, ParsedOptions& parsed);

/// Hands each option its words, and checks that the required ones are there and that no output is an input.
void take_options(const Command& command, const ParsedOptions& parsed);

}  // namespace stagecoach
