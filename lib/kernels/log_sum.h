#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace stagecoach {

/// A logit less this is its log-probability.
inline double log_sum_exp(std::span<const float> logits) {
  // What lies further below the largest adds less than a float can hold, even over a whole vocabulary.
  constexpr float kNegligible = -30;
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    if (logit - largest > kNegligible) sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

}  // namespace stagecoach
