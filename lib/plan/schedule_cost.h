#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "base/numbers.h"

namespace stagecoach {

/// What `auto` weighs a schedule by, each in any one unit.
struct ScheduleCost {
  double time = 0;
  double memory = 0;
};

/// Of those within 2% of the fastest, the index of the one with the least memory. The first wins a tie.
inline size_t leanest_of_fastest(std::span<const ScheduleCost> costs) {
  const double nearly_as_fast = 1.02 * std::ranges::min(costs, {}, &ScheduleCost::time).time;
  const auto best = std::ranges::min_element(
      costs, {}, [&](const ScheduleCost& cost) { return std::pair(cost.time > nearly_as_fast, cost.memory); });
  return static_cast<size_t>(best - costs.begin());
}

}  // namespace stagecoach
