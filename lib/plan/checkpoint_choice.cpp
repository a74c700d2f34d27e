#include "plan/checkpoint_choice.h"

#include <algorithm>

namespace stagecoach {
namespace {

/// The rank's layers that keep more than their input, the best bargain first. Among equals the earliest goes first:
/// it is held longest, and is not in the way while a later one is recomputed.
std::vector<size_t> by_bargain(const Estimator& estimator, const Layout& layout, size_t rank) {
  const LayerNeeds& needs = estimator.needs();
  std::vector<std::pair<double, size_t>> prices;
  for (size_t stage = 0; stage < layout.stages.size(); ++stage) {
    if (layout.placement[stage] != rank) continue;
    for (size_t layer = layout.stages[stage].begin; layer < layout.stages[stage].end; ++layer) {
      const LayerCost& cost = needs.cost_in(layout.stages[stage], layer);
      if (cost.recompute == 0 || cost.kept_bytes <= needs.stream_bytes) continue;
      const double freed =
          estimator.memory_model().in_flight(stage) * static_cast<double>(cost.kept_bytes - needs.stream_bytes);
      prices.emplace_back(ratio(cost.recompute, freed), layer);
    }
  }
  std::ranges::sort(prices);
  std::vector<size_t> layers;
  layers.reserve(prices.size());
  for (const auto& [price, layer] : prices) layers.push_back(layer);
  return layers;
}

void choose_for_rank(const Estimator& estimator, size_t rank, size_t budget, Layout& layout) {
  const auto peak = [&] { return estimator.memory_model().of_rank(layout, rank).total(); };
  size_t least = peak();
  if (least <= budget) return;

  const std::vector<size_t> order = by_bargain(estimator, layout, rank);
  size_t best_count = 0;
  for (size_t count = 1; count <= order.size() && least > budget; ++count) {
    layout.recomputed[order[count - 1]] = true;
    if (const size_t bytes = peak(); bytes < least) {
      least = bytes;
      best_count = count;
    }
  }
  for (size_t index = best_count; index < order.size(); ++index) layout.recomputed[order[index]] = false;
  if (least > budget) return;

  // The last one taken may have freed enough to spare an earlier one.
  for (size_t index = best_count - 1; index-- > 0;) {
    layout.recomputed[order[index]] = false;
    if (peak() > budget) layout.recomputed[order[index]] = true;
  }
}

}  // namespace

void choose_checkpoints(const Estimator& estimator, Aim aim, Layout& layout) {
  const PlanRequest& request = estimator.request();
  const size_t layers = estimator.needs().costs.size();
  const Checkpointing policy = request.choices.checkpointing;
  layout.recomputed = RecomputedLayers(layers);
  if (policy == Checkpointing::kFull) {
    const auto end = static_cast<std::ptrdiff_t>(layout.head_in(layout.stages.size() - 1).begin);
    std::fill(layout.recomputed.begin() + 1, layout.recomputed.begin() + end, true);
  }
  if (policy != Checkpointing::kAuto) return;
  for (size_t rank = 0; rank < request.ranks.size(); ++rank) {
    choose_for_rank(estimator, rank, aim == Aim::kLeanest ? 0 : request.ranks[rank].budget_bytes, layout);
  }
}

}  // namespace stagecoach
