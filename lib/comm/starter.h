#pragma once

#include <span>
#include <string>
#include <vector>

// `--ranks`: the process that the user started, the *starter*, runs `mpirun` and waits for it. `mpirun` would kill its
// ranks a second after Ctrl-C, so it is kept from seeing such signals, and the starter passes them to rank 0.

namespace stagecoach {

/// Runs this program with `words` on so many ranks of this host, and returns the job's exit status. `mpirun`
/// drains its stdin, which may be a script's own, so it gets that only `with_input`.
int run_ranks(size_t ranks, const std::vector<std::string>& words, bool with_input);

/// The `words` that `run_ranks` was given, in a rank that it started. In any other process, the arguments as they are.
std::vector<std::string> words_of(std::span<char* const> arguments);

/// Whether `run_ranks` started this process.
bool has_starter();

/// What rank 0 does when it is asked to stop.
enum class OnStop { kEnds, kSaves };

/// For rank 0. It does nothing if there is no starter.
void tell_starter(OnStop behaviour);

}  // namespace stagecoach
