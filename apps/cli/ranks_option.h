#pragma once

#include "cli/command.h"

namespace stagecoach {

/// `--ranks`, for the commands that run on every rank.
Option ranks_option(const Command& command);

/// The number that the option's value gives. Nothing for `auto`.
std::optional<size_t> rank_count(Arg value);

/// Takes `--ranks` out of `given`, whose options have been taken, and returns how many ranks this process is to start.
/// With 1 it runs the command itself.
size_t ranks_to_start(const Command& command, World& world, GivenOptions& given);

}  // namespace stagecoach
