#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "base/numbers.h"

namespace stagecoach {

/// What `auto` weighs a schedule by, each in any one unit.
struct Merit {
  double time = 0;
  double memory = 0;
};

/// Of those within 2% of the fastest, the index of the one with the least memory. The first wins a tie.
inline size_t leanest_of_fastest(std::span<const Merit> merits) {
  const double nearly_as_fast = 1.02 * std::ranges::min(merits, {}, &Merit::time).time;
  const auto best = std::ranges::min_element(
      merits, {}, [&](const Merit& merit) { return std::pair(merit.time > nearly_as_fast, merit.memory); });
  return static_cast<size_t>(best - merits.begin());
}

}  // namespace stagecoach
