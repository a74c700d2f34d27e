#pragma once

#include "comm/world.h"

namespace stagecoach {

struct LinkTiming {
  /// One way.
  double latency_seconds = 0;
  double seconds_per_byte = 0;
};

/// Every rank sends to the one `stride` after it, all at once and round a ring, as in a step. Each then gets the
/// figures of the slowest link. A job of several ranks calls it on all of them.
LinkTiming time_links(World& world, size_t stride);

}  // namespace stagecoach
