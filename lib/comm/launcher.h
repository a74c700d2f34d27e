#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What starts the ranks, and processes that outlive a rank.

namespace stagecoach {

/// Sets the variables that Open MPI needs, such as where a bundled one has its files. Call it before MPI or `mpirun`
/// starts.
void prepare_mpi();

/// The `mpirun` of this program's MPI: its file, and what a user types for it.
std::string mpirun_path();
std::string_view mpirun_name();

/// Open MPI 4's `mpirun` does not exit until each host's daemon has, and waits for one beyond a cut link
/// until TCP gives up, a quarter of an hour later. If `mpirun` is this rank's parent, this leaves a process
/// behind that ends it, should it still be there in ten seconds.
void limit_launcher_wait();

/// Starts a *witness*, which prints `line` to stderr if this process ends without `dismiss_witness`. The other ranks
/// cannot be relied on for that: over TCP, they lose MPI when one dies.
void start_witness(const std::string& line);
/// Safe in a signal handler.
void dismiss_witness();

/// Throws an `InputError` if the launcher started several processes, but MPI joined only `ranks`, which is 1. Each
/// would run the whole job alone.
void require_joined_ranks(size_t ranks);

}  // namespace stagecoach
