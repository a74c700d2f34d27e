#include "schedules/simulator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "schedules/playback.h"
#include "schedules/validator.h"

namespace stagecoach {
namespace {

void check_costs(const Schedule& schedule, const Costs& costs) {
  if (costs.stages.size() != schedule.stages() ||
      (!costs.prefix_stages.empty() && costs.prefix_stages.size() != costs.stages.size())) {
    throw ScheduleError(fmt::format("{}: it has {} stages, but there are costs for {}.", schedule.name,
                                    schedule.stages(), costs.stages.size()));
  }
  const auto check = [&](std::string_view what, double value) {
    if (std::isfinite(value) && value >= 0) return;
    throw ScheduleError(fmt::format("{}: {} is {}. Use a finite number, 0 or more.", schedule.name, what, value));
  };
  check("the transfer cost", costs.transfer);
  const auto check_stage = [&](const StageCost& cost) {
    check("a stage's forward cost", cost.forward);
    check("a stage's input cost", cost.input);
    check("a stage's weight cost", cost.weight);
    check("the memory held after a forward", cost.held_after_forward);
    check("the memory held after an input gradient", cost.held_after_input);
  };
  std::ranges::for_each(costs.stages, check_stage);
  std::ranges::for_each(costs.prefix_stages, check_stage);
}

std::vector<double> stages_on_each_rank(const Schedule& schedule) {
  std::vector<double> counts(schedule.ranks());
  for (const size_t rank : schedule.placement()) ++counts[rank];
  return counts;
}

}  // namespace

double StageCost::duration(ActionKind kind) const {
  if (kind == ActionKind::kForward) return forward;
  if (kind == ActionKind::kBackward) return input + weight;
  return kind == ActionKind::kInput ? input : weight;
}

double StageCost::growth(ActionKind kind) const {
  if (kind == ActionKind::kForward) return held_after_forward;
  if (kind == ActionKind::kBackward) return -held_after_forward;
  return kind == ActionKind::kInput ? held_after_input - held_after_forward : -held_after_input;
}

Costs uniform_costs(const Schedule& schedule, double forward, double input, double weight, double transfer) {
  const std::vector<double> counts = stages_on_each_rank(schedule);
  Costs costs{{}, transfer};
  for (const size_t rank : schedule.placement()) {
    const double count = counts[rank];
    costs.stages.push_back({forward / count, input / count, weight / count, 1 / count, 1 / count});
  }
  return costs;
}

Timeline simulate(const Schedule& schedule, const Costs& costs) {
  check_costs(schedule, costs);
  const size_t ranks = schedule.ranks();
  const size_t first_prefix = costs.prefix_stages.empty() ? SIZE_MAX : schedule.microbatches() - schedule.prefixes;
  const auto cost_of = [&](const Action& action) -> const StageCost& {
    return (action.microbatch < first_prefix ? costs.stages : costs.prefix_stages)[action.stage];
  };
  const std::vector<double> zeros(ranks);
  Timeline timeline{0, 0, zeros, zeros, zeros, std::vector<std::vector<Span>>(ranks)};
  for (size_t rank = 0; rank < ranks; ++rank) timeline.spans[rank].reserve(schedule.actions[rank].size());

  play(schedule, costs.transfer, [&](size_t rank, const Action& action, double arrival) {
    std::vector<Span>& spans = timeline.spans[rank];
    const double start = spans.empty() ? arrival : std::max(arrival, spans.back().end);
    return spans.emplace_back(Span{action, start, start + cost_of(action).duration(action.kind)}).end;
  });

  const std::vector<double> stage_counts = stages_on_each_rank(schedule);
  double all_busy = 0;
  for (size_t rank = 0; rank < ranks; ++rank) {
    const std::vector<Span>& spans = timeline.spans[rank];
    if (spans.empty() || spans.size() < schedule.actions[rank].size()) validate(schedule);  // throws, saying why
    double held = 0;
    double in_flight = 0;
    for (const auto& [action, start, end] : spans) {
      const StageCost& cost = cost_of(action);
      timeline.busy[rank] += cost.duration(action.kind);
      timeline.makespan = std::max(timeline.makespan, end);
      held += cost.growth(action.kind);
      in_flight += StageCost{}.growth(action.kind);
      timeline.peak_held[rank] = std::max(timeline.peak_held[rank], held);
      timeline.peak_in_flight[rank] = std::max(timeline.peak_in_flight[rank], in_flight);
    }
    timeline.peak_in_flight[rank] /= stage_counts[rank];
    all_busy += timeline.busy[rank];
  }
  if (!std::isfinite(timeline.makespan * static_cast<double>(ranks))) {
    throw ScheduleError(fmt::format("{}: the costs are too large to add up. Use a larger unit.", schedule.name));
  }
  if (timeline.makespan > 0) {
    timeline.bubble_fraction = std::max(0.0, 1 - all_busy / (static_cast<double>(ranks) * timeline.makespan));
  }
  return timeline;
}

}  // namespace stagecoach
