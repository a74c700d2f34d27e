#include "plan/deployment.h"

#include <algorithm>
#include <bit>

#include "plan/advice.h"
#include "schedules/generators.h"

namespace stagecoach {
namespace {

/// Only so many splits, the most promising, are planned, and only the best of them with care.
constexpr size_t kMostPlans = 8;
constexpr size_t kMostCarefulPlans = 3;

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
  Deployment deployment{
      cluster.nodes,
      ranks_per_node,
      {sizes, std::vector(ranks, limits), choices, 8 * cluster.core_gflops / gigabits,
       cluster.nodes == 1 ? 0 : cluster.latency_seconds * cluster.core_gflops * 1e9, cluster.nodes > 1},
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
  // The needs are of the largest piece.
  work *= needs.piece_amount;
  heaviest *= needs.piece_amount;
  // Layers seldom divide evenly among the ranks.
  const double per_rank = std::max(heaviest, ratio(work, ranks) + (ranks > 1 ? heaviest / 8 : 0));
  const auto pieces = static_cast<double>(sizes.most_pieces());
  const double pipeline = std::max(
      work / 3 / pieces, per_rank * (static_cast<double>(sizes.microbatches()) + ratio(ranks - 1, 4) / pieces));
  // The backward and the next forward may hide most of it, but not the table of tokens, which is used first.
  const double exposed = ratio(gradients, 8 * ranks) + static_cast<double>(needs.trained_bytes.front());
  const double summing = sizes.summing_traffic() * exposed * deployment.request.operations_per_byte;
  deployment.plan.operations = pipeline / speed_of_threads(limits.threads) + summing;
  return deployment;
}

/// For a pipeline that has too few microbatches: a size of pieces that gives it enough, or the least that is efficient.
std::optional<size_t> piece_tokens_to_fill(size_t ranks, const StepSizes& sizes) {
  constexpr size_t kLeastTokens = 256;
  constexpr size_t kPiecesForRank = 4;
  if (ranks == 1 || sizes.microbatches() * sizes.most_pieces() >= kPiecesForRank * ranks) return std::nullopt;
  const size_t pieces = ceil_div(kPiecesForRank * ranks, sizes.microbatches());
  return std::max(kLeastTokens, std::bit_floor(sizes.microbatch_tokens() / pieces));
}

}  // namespace

std::optional<Deployment> recommend(const Model& model, const Cluster& cluster, const PlanChoices& choices,
                                    SizesFor sizes_for) {
  std::vector<Deployment> sketches;
  for (size_t per_node = 1; per_node <= cluster.cores_per_node; ++per_node) {
    if (cluster.cores_per_node % per_node != 0) continue;
    for (size_t replicas = 1; replicas <= cluster.nodes * per_node; ++replicas) {
      if (cluster.nodes * per_node % replicas != 0) continue;
      const StepSizes sizes = sizes_for(replicas, std::nullopt);
      if (sizes.replicas != replicas) continue;
      const auto add = [&](const StepSizes& some) {
        if (auto candidate = sketch(model, cluster, per_node, some, choices)) sketches.push_back(std::move(*candidate));
      };
      add(sizes);
      if (const auto tokens = piece_tokens_to_fill(cluster.nodes * per_node / replicas, sizes)) {
        if (const StepSizes cut = sizes_for(replicas, tokens); cut.most_pieces() > sizes.most_pieces()) add(cut);
      }
    }
  }
  const auto step_length = [](const Deployment& deployment) { return deployment.plan.operations; };
  std::ranges::stable_sort(sketches, {}, step_length);

  std::vector<Deployment> fitting;
  size_t planned = 0;
  double least = std::numeric_limits<double>::infinity();
  for (Deployment& candidate : sketches) {
    if (!fitting.empty() && (planned >= kMostPlans || candidate.plan.operations > least)) break;
    std::optional<Plan> plan = rough_plan(model, candidate.request);
    if (!plan) continue;
    candidate.plan = std::move(*plan);
    ++planned;
    if (!candidate.plan.fits()) continue;
    least = std::min(least, candidate.plan.operations);
    fitting.push_back(std::move(candidate));
  }
  std::ranges::stable_sort(fitting, {}, step_length);

  std::optional<Deployment> best;
  for (Deployment& candidate : std::span(fitting).first(std::min(fitting.size(), kMostCarefulPlans))) {
    if (const std::string& name = candidate.plan.schedule.name; !choices.schedule_file) {
      candidate.request.choices.schedule = name;
      if (has_chunks(name)) candidate.request.choices.chunks = candidate.plan.chunks();
    }
    candidate.plan = make_plan(model, candidate.request);
    if (!best || step_length(candidate) < step_length(*best)) best = std::move(candidate);
  }
  if (!best) return best;
  best->tokens_per_second = tokens_per_second(best->request, best->plan, cluster.core_gflops);
  return best;
}

}  // namespace stagecoach
