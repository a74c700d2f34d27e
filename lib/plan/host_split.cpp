#include "plan/host_split.h"

#include <fmt/core.h>

#include "base/units.h"
#include "plan/advice.h"
#include "plan/deployment.h"

namespace stagecoach {
namespace {

/// Of one pipeline's ranks together.
RankLimits pooled(const PlanRequest& request) {
  RankLimits all{0, 0, request.ranks.front().least_base_bytes};
  for (const RankLimits& rank : request.ranks) {
    all.budget_bytes += rank.budget_bytes;
    all.threads += rank.threads;
  }
  return all;
}

/// With so many ranks in each pipeline, if that fits.
std::optional<HostSplit> weigh_split(const Model& model, PlanRequest request, size_t positions,
                                     std::optional<size_t> most_budget) {
  RankLimits each = pooled(request);
  each.budget_bytes = std::min(each.budget_bytes / positions, most_budget.value_or(SIZE_MAX));
  each.threads /= positions;
  request.ranks.assign(positions, each);
  request.operations_per_byte = 8 * typical_core_gflops() / kSharedMemoryGigabits;
  const std::optional<Plan> plan = rough_plan(model, request);
  if (!plan || !plan->fits()) return std::nullopt;
  return HostSplit{request.mesh().ranks(), each.threads, plan->operations};
}

}  // namespace

std::optional<HostSplit> fastest_split(const Model& model, const PlanRequest& request, size_t numa_nodes,
                                       std::optional<size_t> most_budget) {
  // Every rank takes memory and time to start, so a small gain does not pay for more.
  constexpr double kLeastGain = 1.03;
  // An assumption, of a rank whose threads read another NUMA node's memory.
  constexpr double kSpanningCost = 1.25;
  const auto cost = [&](const HostSplit& split) {
    return split.operations * (split.ranks % numa_nodes == 0 ? 1 : kSpanningCost);
  };
  const size_t threads = pooled(request).threads;
  std::optional<HostSplit> best;
  for (size_t positions = 1; positions <= threads; ++positions) {
    if (threads % positions != 0) continue;
    const std::optional<HostSplit> split = weigh_split(model, request, positions, most_budget);
    if (split && (!best || kLeastGain * cost(*split) < cost(*best))) best = split;
  }
  return best;
}

std::optional<std::string> split_warning(const Model& model, const PlanRequest& request,
                                         std::optional<size_t> most_budget) {
  constexpr double kMuchFaster = 1.2;
  const std::optional<HostSplit> own = weigh_split(model, request, request.ranks.size(), most_budget);
  const std::optional<HostSplit> best = fastest_split(model, request, 1, most_budget);
  if (!own || !best || own->operations < kMuchFaster * best->operations) return std::nullopt;
  return fmt::format(
      "on the same cores, {} with {} would be about {:.1f} times as fast. Give --ranks {}, and no mpirun "
      "or --threads.",
      plural(best->ranks, "rank"), plural(best->threads, "thread") + (best->ranks > 1 ? " each" : ""),
      own->operations / best->operations, best->ranks);
}

}  // namespace stagecoach
