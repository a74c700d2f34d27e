#pragma once

#include <future>

#include "base/machine.h"

namespace stagecoach {

/// Runs `work` on a thread of its own, on any of the process's cores. Destroying the result waits for it.
template <typename Work>
auto in_background(Work work) {
  return std::async(std::launch::async, [work = std::move(work)]() mutable {
    unpin_this_thread();
    return work();
  });
}

}  // namespace stagecoach
