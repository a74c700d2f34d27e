#pragma once

#include "comm/world.h"

namespace stagecoach {

struct LinkTiming {
  /// One way.
  double latency_seconds = 0;
  double seconds_per_byte = 0;
};

/// The ranks form groups of `stride`, and each in every second group sends to its like in the next group, all at once.
/// Then the other groups do.
/// Every rank calls it, and gets the figures of the slowest link.
LinkTiming time_links(World& world, size_t stride);

}  // namespace stagecoach
