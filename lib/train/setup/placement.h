#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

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

/// A run of `cores` for each of a host's ranks, which must not outnumber them. No rank spans two nodes if there is a
/// rank for each node, nor two caches if the ranks of a node divide among those.
std::vector<Range> place_ranks(std::span<const Core> cores, size_t ranks);

/// Such as "0-3,8".
std::string format_cpus(std::vector<size_t> cpus);

}  // namespace stagecoach
