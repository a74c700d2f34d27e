#include "plan/estimator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan/replica_waits.h"
#include "schedules/pieces.h"
#include "schedules/prefixes.h"
#include "schedules/validator.h"

namespace stagecoach {
namespace {

/// Posting and taking messages, for each action; and a message's delay before its first byte.
constexpr double kActionOperations = 2e6;
constexpr double kLatencyOperations = 1e7;
/// The gradient's norm and AdamW stream through memory: for each byte of gradient.
constexpr double kOptimizerOperations = 35;
/// Adding a replica's gradients, zeroing them and copying its weights, for each byte that is sent.
constexpr double kSummingOperations = 12;
/// The same for what TCP adds, to send a byte and receive one.
constexpr double kProtocolOperations = 170;
/// The batch, the norm, the statistics and the verdict each cross the network once or twice.
constexpr double kTripsPerStep = 6;
/// A layer's threads meet about ten times in a pass, for a few microseconds each time that their number doubles.
constexpr double kMeetingOperations = 2e6;

}  // namespace

size_t Plan::fullest_bytes() const { return std::ranges::max(memory, {}, &RankMemory::total).total(); }

double Plan::idle_share() const {
  return 1 - ratio(std::accumulate(busy.begin(), busy.end(), 0.0), operations * static_cast<double>(busy.size()));
}

Estimator::Estimator(const Model& model, const PlanRequest& request, Schedule schedule)
    : model_(model),
      request_(request),
      schedule_(std::move(schedule)),
      needs_(model, request),
      round_(std::min(request.round_microbatches(), whole_microbatches(schedule_))),
      in_pieces_(with_pieces(schedule_, std::vector(round_, needs_.piece_shares.size()))),
      memory_model_(model, request, needs_, in_pieces_) {
  if (needs_.prefixes == 0 || !model.options().training) return;
  whole_ = with_prefixes(in_pieces_, needs_.prefixes);
  validate(whole_);
}

double speed_of_threads(size_t threads) { return std::pow(static_cast<double>(threads), 0.9); }

void Estimator::weigh_memory(Plan& plan) const {
  plan.memory.clear();
  plan.memory_usage = 0;
  for (size_t rank = 0; rank < request_.ranks.size(); ++rank) {
    plan.memory.push_back(memory_model_.of_rank(plan.layout, rank));
    const double usage = ratio(plan.memory.back().total(), request_.ranks[rank].budget_bytes);
    if (usage <= plan.memory_usage) continue;
    plan.memory_usage = usage;
    plan.tightest_rank = rank;
  }
}

Costs Estimator::stage_costs(const Layout& layout) const {
  const double piece = ratio(needs_.piece_amount, needs_.piece_shares.size());
  size_t widest_edge = 0;
  for (const Range stage : layout.stages) widest_edge = std::max(widest_edge, needs_.edge_bytes(stage.begin));
  Costs costs{stage_costs(needs_, layout, piece),
              kLatencyOperations + request_.message_delay() +
                  request_.operations_per_byte * piece * static_cast<double>(widest_edge)};
  if (needs_.prefixes > 0) {
    costs.prefix_stages = stage_costs(needs_.prefix, layout, ratio(needs_.prefix_amount, needs_.prefixes));
  }
  return costs;
}

std::vector<StageCost> Estimator::stage_costs(const MicrobatchNeeds& needs, const Layout& layout, double scale) const {
  std::vector<StageCost> costs;
  for (size_t stage = 0; stage < layout.stages.size(); ++stage) {
    StageCost sum{0, 0, 0, 0, 0};
    const Range layers = layout.stages[stage];
    const RankLimits& limits = request_.ranks[layout.placement[stage]];
    for (size_t layer = layers.begin; layer < layers.end; ++layer) {
      const LayerCost& cost = needs.cost_in(layers, layer);
      const double pace = limits.pace_of(layer);
      sum.forward += pace * cost.forward;
      sum.input += pace * cost.input;
      if (layout.recomputed[layer]) {
        const bool feeds_next = segment_at(layer, layers.end, layout.recomputed).size() > 1;
        sum.input += pace * ((feeds_next ? cost.forward : cost.recompute) + cost.weight);
        sum.held_after_forward += feeds_next ? 0 : static_cast<double>(needs.stream_bytes);
      } else {
        sum.weight += pace * cost.weight;
        sum.held_after_forward += static_cast<double>(cost.kept_bytes);
        sum.held_after_input += static_cast<double>(cost.deferred_bytes);
      }
    }
    const double cores = speed_of_threads(limits.threads) / scale;
    const double meetings = kMeetingOperations * static_cast<double>(layers.size()) * std::log2(limits.threads);
    sum.forward = sum.forward / cores + kActionOperations + meetings;
    sum.input = model_.options().training ? sum.input / cores + kActionOperations + 2 * meetings : 0;
    sum.weight /= cores;
    costs.push_back(sum);
  }
  return costs;
}

double Estimator::closing_operations(const Plan& plan, const Timeline* timeline) const {
  const StepSizes& sizes = request_.sizes;
  const double trip = request_.latency_operations;
  double longest = 0;
  for (size_t rank = 0; rank < plan.memory.size(); ++rank) {
    const size_t bytes = plan.memory[rank].gradients;
    const double sent = sizes.summing_traffic() * static_cast<double>(bytes);
    double closing = (kOptimizerOperations * ratio(bytes, sizes.replicas) +
                      (kSummingOperations + (request_.spans_hosts ? kProtocolOperations : 0)) * sent) /
                     speed(rank);
    // Each trained weight's two copies in 8 bits are made again.
    if (model_.options().engines.integers && !model_.options().lora) {
      closing += 2 * kBandingOperations * ratio(bytes, sizeof(float)) / speed(rank);
    }
    if (timeline && sizes.replicas > 1) {
      closing += replica_waits(model_, request_, needs_, plan.layout, *timeline, rank);
    }
    longest = std::max(longest, closing);
  }
  return longest + (plan.memory.size() * sizes.replicas > 1 ? kTripsPerStep * trip : 0);
}

void Estimator::weigh_work(Plan& plan) const {
  const Costs costs = stage_costs(plan.layout);
  plan.busy.assign(request_.ranks.size(), 0);
  for (size_t stage = 0; stage < costs.stages.size(); ++stage) {
    const auto add = [&](const StageCost& cost, size_t count) {
      plan.busy[plan.layout.placement[stage]] += (cost.forward + cost.input + cost.weight) * static_cast<double>(count);
    };
    add(costs.stages[stage], request_.sizes.microbatches() * needs_.piece_shares.size());
    if (needs_.prefixes > 0) add(costs.prefix_stages[stage], needs_.prefixes);
  }
  plan.operations = std::ranges::max(plan.busy) + closing_operations(plan, nullptr);
}

void Estimator::weigh_time(Plan& plan) const {
  // Forwards alone overlap fully, but for filling the pipeline.
  if (!model_.options().training) return;
  const double rounds = ratio(request_.sizes.microbatches(), round_);
  const Costs costs = stage_costs(plan.layout);
  const Timeline timeline = simulate(needs_.prefixes > 0 ? whole_ : in_pieces_, costs);
  const double plain_round =
      needs_.prefixes > 0 && rounds > 1 ? simulate(in_pieces_, costs).makespan : timeline.makespan;
  plan.operations = timeline.makespan + (rounds - 1) * plain_round + closing_operations(plan, &timeline);
}

Plan Estimator::weigh(Layout layout) const {
  Plan plan;
  plan.schedule = schedule_;
  plan.layout = std::move(layout);
  weigh_memory(plan);
  weigh_work(plan);
  weigh_time(plan);
  return plan;
}

}  // namespace stagecoach
