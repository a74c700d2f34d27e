#pragma once

#include <string>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

// The cores of this host, as hwloc finds them.

/// A physical core. Cores with one `node` share a socket and its nearest memory, and those with one `cache` an L3.
struct Core {
  /// Its first hardware thread that is allowed.
  size_t cpu = 0;
  size_t node = 0;
  size_t cache = 0;

  bool operator==(const Core&) const = default;
};

/// The cores that have any of these hardware threads, with neighbours together. `synthetic` describes another machine
/// than this one, in hwloc's words. None if hwloc cannot tell.
std::vector<Core> cores_of(const std::vector<size_t>& cpus, const std::string& synthetic = "");

/// The physical cores that this process may run on, each named by its first hardware thread.
std::vector<size_t> allowed_cores();
/// How many the process that started this one may run on.
size_t parent_cores();
/// How many of this host's a Slurm job was given, or 0 outside one.
size_t slurm_cores();
/// Threads for a process that has the host to itself.
size_t available_cores();

}  // namespace stagecoach
