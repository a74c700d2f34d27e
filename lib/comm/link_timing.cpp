#include "comm/link_timing.h"

#include <algorithm>
#include <limits>

#include "base/units.h"
#include "comm/collectives.h"
#include "tensor/buffer_pool.h"
#include "tensor/tensor.h"

namespace stagecoach {

namespace {

constexpr Purpose kTimingPurpose{"the timing of the network"};

/// It is right on the sender. Data that went both ways at once would hold up each other's acknowledgements.
LinkTiming time_link(World& world, size_t from, size_t to) {
  constexpr size_t kBytes = 4 * kMiB;
  constexpr size_t kTurns = 3;
  BufferPool pool;
  Tensor buffer({1, kBytes / sizeof(float)}, &pool);
  std::ranges::fill(buffer.floats(), 0.0F);
  // The first turn opens the connection, and widens TCP's window.
  const auto least_round_trip = [&](size_t bytes) {
    double least = std::numeric_limits<double>::infinity();
    for (size_t turn = 0; turn < kTurns; ++turn) {
      const Stopwatch watch;
      pass_bytes(world, from, to, buffer.bytes().first(bytes), kTimingPurpose);
      pass_bytes(world, to, from, buffer.bytes().first(1), kTimingPurpose);
      least = std::min(least, watch.seconds());
    }
    return least;
  };
  const double large = least_round_trip(kBytes);
  const double small = least_round_trip(1);
  // A large message is also announced and asked for.
  return {small / 2, std::max(large - 2 * small, large / 4) / kBytes};
}

}  // namespace

LinkTiming time_links(World& world, size_t stride) {
  const size_t rank = world.rank();
  std::vector<LinkTiming> mine(1);
  for (const size_t senders : {0U, 1U}) {
    if (rank / stride % 2 != senders) {
      if (rank >= stride) time_link(world, rank - stride, rank);
    } else if (rank + stride < world.size()) {
      mine.front() = time_link(world, rank, rank + stride);
    }
  }
  LinkTiming slowest;
  for (const std::vector<LinkTiming>& theirs : exchange_lists(world, mine, kTimingPurpose)) {
    slowest = {std::max(slowest.latency_seconds, theirs.front().latency_seconds),
               std::max(slowest.seconds_per_byte, theirs.front().seconds_per_byte)};
  }
  return slowest;
}

}  // namespace stagecoach
