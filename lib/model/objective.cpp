#include <algorithm>
#include <numeric>

#include "kernels/loss.h"
#include "model/objective.h"

namespace stagecoach {

void TokenObjective::score(const Threads& threads, const LogitTile& tile) const {
  cross_entropy(threads, tile.logits, tile.labels, tile.weights, tile.log_probs, tile.soft_cap);
}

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
