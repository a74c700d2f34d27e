#include <algorithm>
#include <numeric>

#include "model/objective.h"

namespace stagecoach {

double NextTokenObjective::loss(const Targets& /*targets*/, std::span<const float> log_probs) const {
  return -std::accumulate(log_probs.begin(), log_probs.end(), 0.0);
}

void NextTokenObjective::weigh(const Targets& /*targets*/, std::span<const float> /*log_probs*/, double scale,
                               std::span<float> weights) const {
  std::ranges::fill(weights, static_cast<float>(scale));
}

const TokenObjective& next_token_objective() {
  static const NextTokenObjective kObjective;
  return kObjective;
}

}  // namespace stagecoach
