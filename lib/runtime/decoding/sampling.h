#pragma once

#include <span>

#include "base/numbers.h"
#include "kernels/loss.h"

namespace stagecoach {

struct Sampling {
  /// 0 always takes the likeliest token.
  double temperature = 0;
  /// Only the likeliest `top_k` tokens, and of those the fewest that have `top_p` of the probability. 0: all.
  size_t top_k = 0;
  double top_p = 1;
};

/// `draw` is a uniform random number in [0, 1).
Token choose_token(std::span<const float> logits, const LogitSummary& summary, const Sampling& sampling, double draw);

inline Token choose_token(std::span<const float> logits, const Sampling& sampling, double draw) {
  return choose_token(logits, summarize_logits(logits), sampling, draw);
}

}  // namespace stagecoach
