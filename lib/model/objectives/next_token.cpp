#include <algorithm>
#include <numeric>

#include "model/objectives/objective.h"

namespace stagecoach {
namespace {

class NextToken final : public Objective {
 public:
  size_t terms(size_t /*sequences*/, size_t targets) const override { return targets; }

  double loss(const Targets& /*targets*/, std::span<const float> log_probs) const override {
    return -std::accumulate(log_probs.begin(), log_probs.end(), 0.0);
  }

  void weigh(const Targets& /*targets*/, std::span<const float> /*log_probs*/, double scale,
             std::span<float> weights) const override {
    std::ranges::fill(weights, static_cast<float>(scale));
  }

  bool weighs_by_log_probs() const override { return false; }
};

}  // namespace

const Objective& next_token_objective() {
  static const NextToken kObjective;
  return kObjective;
}

}  // namespace stagecoach
