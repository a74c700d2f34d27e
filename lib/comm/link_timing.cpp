#include "comm/link_timing.h"

#include <algorithm>

#include "base/units.h"
#include "comm/collectives.h"
#include "tensor/buffer_pool.h"
#include "tensor/tensor.h"

namespace stagecoach {

LinkTiming time_links(World& world, size_t stride) {
  constexpr Purpose kPurpose{"the timing of the network"};
  constexpr size_t kBytes = 2 * kMiB;
  constexpr size_t kTurns = 4;
  BufferPool pool;
  Tensor buffer({2, kBytes / sizeof(float)}, &pool);
  std::ranges::fill(buffer.floats(), 0.0F);
  const auto seconds_for = [&](size_t bytes) {
    const Stopwatch watch;
    for (size_t turn = 0; turn < kTurns; ++turn) {
      Request arriving = world.receive(buffer.bytes().last(bytes),
                                       (world.rank() + world.size() - stride) % world.size(), kCollectiveTag, kPurpose);
      world.wait(
          world.send(buffer.bytes().first(bytes), (world.rank() + stride) % world.size(), kCollectiveTag, kPurpose));
      world.wait(arriving);
    }
    return watch.seconds() / kTurns;
  };
  // The first turns open the connections, and widen TCP's window.
  seconds_for(kBytes);
  const double large = seconds_for(kBytes);
  const double latency = std::min(seconds_for(1), seconds_for(1));
  // A large message is announced, asked for and sent.
  const std::vector<LinkTiming> mine{{latency, std::max(large - 3 * latency, large / 4) / kBytes}};

  LinkTiming slowest;
  for (const std::vector<LinkTiming>& theirs : exchange_lists(world, mine, kPurpose)) {
    slowest = {std::max(slowest.latency_seconds, theirs.front().latency_seconds),
               std::max(slowest.seconds_per_byte, theirs.front().seconds_per_byte)};
  }
  return slowest;
}

}  // namespace stagecoach
