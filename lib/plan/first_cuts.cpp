#include "plan/first_cuts.h"

#include <algorithm>
#include <numeric>

namespace stagecoach {
namespace {

/// Cuts the layers so that each rank's `weights` are near its share of `capacities`, counting the embedding and head.
std::vector<Range> proportional_cut(const std::vector<double>& weights, const std::vector<double>& capacities,
                                    const std::vector<size_t>& placement) {
  std::vector<double> fixed(capacities.size());
  fixed[placement.front()] += weights.front();
  fixed[placement.back()] += weights.back();
  const double blocks = std::accumulate(weights.begin() + 1, weights.end() - 1, 0.0);

  // Pour the blocks in, like water, over what is fixed.
  const auto room = [&](size_t rank, double level) { return std::max(0.0, level * capacities[rank] - fixed[rank]); };
  double low = 0;
  double high = (blocks + weights.front() + weights.back()) / std::ranges::min(capacities);
  for (int round = 0; round < 64; ++round) {
    const double level = (low + high) / 2;
    double poured = 0;
    for (size_t rank = 0; rank < capacities.size(); ++rank) poured += room(rank, level);
    (poured < blocks ? low : high) = level;
  }

  std::vector<Range> stages;
  double wanted = weights.front();
  double taken = 0;
  size_t end = 0;
  for (size_t stage = 0; stage < placement.size(); ++stage) {
    wanted += ratio(room(placement[stage], high), std::ranges::count(placement, placement[stage]));
    const size_t begin = end;
    const size_t most = weights.size() - (placement.size() - 1 - stage);
    while (end < most && (end == begin || taken + weights[end] / 2 <= wanted)) taken += weights[end++];
    stages.push_back({begin, end});
  }
  stages.back().end = weights.size();
  return stages;
}

/// If the last stages lie on all the ranks, and are not the only ones: they share the head evenly, and the others the
/// blocks.
std::optional<std::vector<Range>> even_head_cut(const Estimator& estimator) {
  const size_t ranks = estimator.schedule().ranks();
  const size_t stages = estimator.schedule().stages();
  const size_t slices = estimator.model().options().head_slices;
  const size_t blocks = estimator.model().spec().blocks;
  if (ranks == 1 || stages < 2 * ranks || slices < ranks || stages - ranks > 2 * blocks) {
    return std::nullopt;
  }
  std::vector<Range> cut;
  const auto add_until = [&](size_t end) { cut.push_back({cut.empty() ? 0 : cut.back().end, end}); };
  const size_t unit = stages - ranks <= blocks ? 2 : 1;
  for (size_t stage = 0; stage < stages - ranks; ++stage) {
    add_until(1 + unit * share(2 * blocks / unit, stages - ranks, stage).end);
  }
  for (size_t rank = 0; rank < ranks; ++rank) add_until(1 + 2 * blocks + share(slices, ranks, rank).end);
  return cut;
}

}  // namespace

std::vector<std::vector<Range>> first_cuts(const Estimator& estimator, Aim aim, const std::vector<size_t>& placement) {
  const LayerNeeds& needs = estimator.needs();
  const PlanRequest& request = estimator.request();
  if (!request.choices.partition.empty()) {
    return {stages_of_blocks(request.choices.partition, estimator.model().options().head_slices)};
  }
  std::vector<double> weights;
  std::vector<double> capacities;
  for (size_t layer = 0; layer < needs.costs.size(); ++layer) {
    weights.push_back(aim == Aim::kFastest ? needs.costs[layer].operations() * request.ranks[0].pace_of(layer)
                                           : static_cast<double>(needs.state_bytes(layer)));
  }
  for (size_t rank = 0; rank < request.ranks.size(); ++rank) {
    capacities.push_back(aim == Aim::kFastest ? estimator.speed(rank)
                                              : ratio(request.ranks[rank].budget_bytes, request.ranks[0].budget_bytes));
  }
  std::vector<std::vector<Range>> cuts{proportional_cut(weights, capacities, placement)};
  if (std::optional<std::vector<Range>> cut = even_head_cut(estimator)) cuts.push_back(std::move(*cut));
  // A head that is no larger than other ranks' shares is as well left whole.
  if (const size_t layers = estimator.model().spec().layers(); layers < weights.size() && layers >= placement.size()) {
    for (; weights.size() > layers; weights.pop_back()) weights[layers - 1] += weights.back();
    cuts.emplace_back(proportional_cut(weights, capacities, placement)).back().end = needs.costs.size();
  }
  return cuts;
}

}  // namespace stagecoach
