#include "tasks/preferences/objective.h"

#include <cmath>

#include "comm/collectives.h"

namespace stagecoach {
namespace {

size_t sequence_of(const Targets& targets, size_t target) { return static_cast<size_t>(targets.owners[target]); }

double side_sign(size_t sequence) { return sequence % 2 == 0 ? 1 : -1; }

Range pairs_of(const Targets& targets) { return {targets.sequences.begin / 2, targets.sequences.end / 2}; }

}  // namespace

void PreferenceObjective::measure(const Targets& targets, std::span<const float> log_probs) const {
  const Range pairs = pairs_of(targets);
  std::ranges::fill(std::span(log_ratios_).subspan(pairs.begin, pairs.size()), 0);
  for (size_t target = 0; target < log_probs.size(); ++target) {
    const size_t sequence = sequence_of(targets, target);
    log_ratios_[sequence / 2] += side_sign(sequence) * log_probs[target];
  }
}

double PreferenceObjective::loss(const Targets& targets, std::span<const float> log_probs) const {
  measure(targets, log_probs);
  const Range pairs = pairs_of(targets);
  double sum = 0;
  for (size_t pair = pairs.begin; pair < pairs.end; ++pair) {
    sum += std::log1p(std::exp(-std::abs(margin(pair)))) + std::max(-margin(pair), 0.0);
  }
  return sum;
}

void PreferenceObjective::weigh(const Targets& targets, std::span<const float> log_probs, double scale,
                                std::span<float> weights) const {
  measure(targets, log_probs);
  for (size_t target = 0; target < weights.size(); ++target) {
    const size_t sequence = sequence_of(targets, target);
    weights[target] = static_cast<float>(side_sign(sequence) * scale * beta_ / (1 + std::exp(margin(sequence / 2))));
  }
}

void PreferenceObjective::combine(World& world) {
  std::vector<double> scratch(log_ratios_.size());
  sum_over_ranks(world, log_ratios_, scratch, {"the pairs' log-probabilities"});
}

double ChosenAnswerObjective::loss(const Targets& targets, std::span<const float> log_probs) const {
  PreferenceObjective::loss(targets, log_probs);
  double sum = 0;
  for (size_t target = 0; target < log_probs.size(); ++target) {
    if (side_sign(sequence_of(targets, target)) > 0) sum -= log_probs[target];
  }
  return sum;
}

}  // namespace stagecoach
