#pragma once

#include "plan/planner.h"

namespace stagecoach {

/// One way to share a host's cores among ranks. The replicas are never part of that choice, since they change the hash.
struct HostSplit {
  /// Of all replicas.
  size_t ranks = 0;
  size_t threads = 0;
  /// A step's time.
  double operations = 0;
};

/// The fastest way found to share out the threads and the memory of `request`'s ranks, which are all on one host.
/// No rank gets more than `most_budget`. Nothing if no way fits.
std::optional<HostSplit> fastest_split(const Model& model, const PlanRequest& request, size_t numa_nodes,
                                       std::optional<size_t> most_budget);

/// Names another number of ranks, if that would be much faster than `request`'s on the same cores of one host.
std::optional<std::string> split_warning(const Model& model, const PlanRequest& request,
                                         std::optional<size_t> most_budget);

}  // namespace stagecoach
