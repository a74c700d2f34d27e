#include "plan/deployment.h"

#include <algorithm>

#include "plan/advice.h"
#include "schedules/generators.h"

namespace stagecoach {
namespace {

/// Only so many splits, the most promising, are planned, and only the best of them with care.
constexpr size_t kMostPlans = 5;

/// A split that has not been planned yet, with a hopeful guess at its speed.
std::optional<Deployment> sketch(const Model& model, const Cluster& cluster, size_t ranks_per_node, StepSizes sizes,
                                 const PlanChoices& choices) {
  const size_t ranks = cluster.nodes * ranks_per_node / sizes.replicas;
  if (ranks > most_stages(model) || !sizes.feeds_all_replicas()) return std::nullopt;
  const RankLimits limits{cluster.bytes_per_node / ranks_per_node, cluster.cores_per_node / ranks_per_node};
  // A node's ranks share its link when they sum their gradients; a pipeline crosses it once.
  const double gigabits = cluster.nodes == 1    ? kSharedMemoryGigabits
                          : sizes.replicas == 1 ? cluster.gigabits_per_second
                                                : ratio(cluster.gigabits_per_second, ranks_per_node);
  Deployment deployment{cluster.nodes,
                        ranks_per_node,
                        {sizes, std::vector(ranks, limits), choices, 8 * cluster.core_gflops / gigabits,
                         cluster.nodes == 1 ? 0 : cluster.latency_seconds * cluster.core_gflops * 1e9},
                        {},
                        0};

  const LayerNeeds needs(model, deployment.request);
  double work = 0;
  double heaviest = 0;
  size_t state = 0;
  size_t gradients = 0;
  for (size_t layer = 0; layer < needs.costs.size(); ++layer) {
    const double own = needs.costs[layer].operations();
    work += own;
    heaviest = std::max(heaviest, own);
    state += needs.state_bytes(layer);
    gradients += needs.trained_bytes[layer];
  }
  if (state / ranks > limits.budget_bytes) return std::nullopt;
  const double per_rank = std::max(heaviest, ratio(work, ranks));
  const double pipeline =
      std::max(work * 2 / 3, per_rank * (static_cast<double>(sizes.microbatches()) + ratio(ranks - 1, 4)));
  // The backward may hide half.
  const double summing = sizes.summing_traffic() / 2 * ratio(gradients, ranks) * deployment.request.operations_per_byte;
  deployment.plan.operations = pipeline / speed_of_threads(limits.threads) + summing;
  return deployment;
}

}  // namespace

std::optional<Deployment> recommend(const Model& model, const Cluster& cluster, const PlanChoices& choices,
                                    FunctionRef<StepSizes(size_t)> sizes_for) {
  std::vector<Deployment> sketches;
  for (size_t per_node = 1; per_node <= cluster.cores_per_node; ++per_node) {
    if (cluster.cores_per_node % per_node != 0) continue;
    for (size_t replicas = 1; replicas <= cluster.nodes * per_node; ++replicas) {
      if (cluster.nodes * per_node % replicas != 0) continue;
      const StepSizes sizes = sizes_for(replicas);
      if (sizes.replicas != replicas) continue;
      if (auto candidate = sketch(model, cluster, per_node, sizes, choices)) sketches.push_back(std::move(*candidate));
    }
  }
  std::ranges::stable_sort(sketches, {}, [](const Deployment& deployment) { return deployment.plan.operations; });

  std::optional<Deployment> best;
  size_t planned = 0;
  for (Deployment& candidate : sketches) {
    if (best && (planned >= kMostPlans || candidate.plan.operations > best->plan.operations)) break;
    std::optional<Plan> plan = rough_plan(model, candidate.request);
    if (!plan) continue;
    candidate.plan = std::move(*plan);
    ++planned;
    if (!candidate.plan.fits() || (best && candidate.plan.operations >= best->plan.operations)) continue;
    best = std::move(candidate);
  }
  if (!best) return best;
  if (!choices.schedule_file) {
    best->request.choices.schedule = best->plan.schedule.name;
    if (has_chunks(best->plan.schedule.name)) best->request.choices.chunks = best->plan.chunks();
  }
  best->plan = make_plan(model, best->request);
  best->tokens_per_second = tokens_per_second(best->request, best->plan, cluster.core_gflops);
  return best;
}

}  // namespace stagecoach
