#include "train/setup/timing.h"

#include "base/machine.h"
#include "comm/collectives.h"
#include "comm/link_timing.h"
#include "plan/advice.h"
#include "plan/layer_timing.h"

namespace stagecoach {

bool is_worth_timing(const PlanRequest& request, const Plan& plan, size_t steps) {
  // About 15 seconds, of which the timing would take one or two.
  constexpr double kLeastOperations = 2e12;
  return request.mesh().ranks() > 1 && plan.operations * static_cast<double>(steps) >= kLeastOperations;
}

void add_timings(World& world, const Model& model, const Plan& plan, PlanRequest& request) {
  constexpr Purpose kPurpose{"the timing of the layers"};
  const Mesh mesh = request.mesh();
  double gflops = typical_core_gflops();
  // The ranks then start together, and compete for the memory and the cores as they will in a step.
  broadcast(world, gflops, kPurpose);
  auto paces =
      exchange_lists(world, time_layers(model, request, plan, mesh.position_of(world.rank()), gflops), kPurpose);
  trim_heap();
  pool_paces(paces);
  for (size_t rank = 0; rank < paces.size(); ++rank) {
    // Each step waits for the slowest replica.
    RankLimits& limits = request.ranks[mesh.position_of(rank)];
    limits.paces.resize(paces[rank].size());
    std::ranges::transform(limits.paces, paces[rank], limits.paces.begin(), std::ranges::max);
  }

  const LinkTiming links = time_links(world, mesh.replicas() > 1 ? mesh.positions() : 1);
  request.operations_per_byte = links.seconds_per_byte * gflops * 1e9;
  request.latency_operations = links.latency_seconds * gflops * 1e9;
}

}  // namespace stagecoach
