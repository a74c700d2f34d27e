#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "cluster/topology.h"

namespace stagecoach {

/// A run of `cores` for each of a host's ranks, which must not outnumber them. No rank spans two nodes if there is a
/// rank for each node, nor two caches if the ranks of a node divide among those.
std::vector<Range> place_ranks(std::span<const Core> cores, size_t ranks);

/// Such as "0-3,8".
std::string format_cpus(std::vector<size_t> cpus);

}  // namespace stagecoach
