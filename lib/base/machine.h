#pragma once

#include <string>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

std::string host_name();
std::string cpu_name();

/// The hardware threads that this process, and the one that started it, may run on. Empty if that cannot be known.
std::vector<size_t> allowed_cpus();
std::vector<size_t> parent_cpus();

/// Whether OMP_PROC_BIND or the like has OpenMP bind each thread to a place.
bool threads_are_bound();
/// Starts so many threads, and lets each thread of the process run on any of its cores.
void unbind_threads(size_t threads);
/// The hardware threads that this rank may be placed on: those that it may run on, or those of its launcher if `mpirun`
/// bound it by default. None if the user chose a binding, of the launcher's or of OpenMP's.
std::vector<size_t> placeable_cpus();
/// Binds the process to these hardware threads. With `pin`, thread i runs on cpus[i] alone.
void bind_threads(const std::vector<size_t>& cpus, size_t threads, bool pin);
/// For a thread that a pinned one started: lets it run wherever the process may.
void unpin_this_thread();
/// The cores' worth of time that this process's cgroups allow it and its neighbours: very large if unlimited.
size_t core_quota();

/// The host's memory, or the lowest limit of this process's cgroups.
size_t host_memory_bytes();

/// The kernel's VmRSS and VmHWM for this process.
size_t resident_bytes();
size_t peak_resident_bytes();

/// Hands the heap's free pages back to the kernel.
void trim_heap();

}  // namespace stagecoach
