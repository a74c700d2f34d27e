#include "plan/planner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "plan/decoding_layout.h"
#include "plan/schedule_cost.h"
#include "schedules/generators.h"
#include "schedules/pieces.h"
#include "schedules/validator.h"

namespace stagecoach {
namespace {

void check_partition(const ModelSpec& spec, const std::vector<size_t>& blocks) {
  if (blocks.empty()) return;
  const std::string given = fmt::format("--partition {}", fmt::join(blocks, ","));
  if (const size_t sum = std::accumulate(blocks.begin(), blocks.end(), size_t{0}); sum != spec.blocks) {
    throw InputError("{} adds up to {}, but the model has {}. Give numbers that add up to {}, or use auto.", given,
                     plural(sum, "block"), spec.blocks, spec.blocks);
  }
  if (blocks.size() > 2 && std::count(blocks.begin() + 1, blocks.end() - 1, 0) > 0) {
    throw InputError("{} leaves a stage with nothing. Only the first and the last may have 0 blocks.", given);
  }
}

/// Why a schedule with so many stages cannot be used, if it cannot.
std::optional<std::string> objection(const Model& model, const PlanRequest& request, std::string_view name,
                                     size_t stages) {
  const size_t ranks = request.ranks.size();
  const std::vector<size_t>& partition = request.choices.partition;
  if (stages > most_stages(model)) {
    return fmt::format(
        "{} on {} makes {} stages, but a model of {} has only {} layers to share out. Use at most {} for each "
        "pipeline (--ranks or mpirun -n); --replicas can use more.",
        name, plural(ranks, "rank"), stages, plural(model.spec().blocks, "block"), most_stages(model),
        plural(most_stages(model) / ceil_div(stages, ranks), "rank"));
  }
  if (!partition.empty() && partition.size() != stages) {
    return fmt::format("--partition {} has {}, but {} on {} has {}. Give {}, or use auto.", fmt::join(partition, ","),
                       plural(partition.size(), "stage"), name, plural(ranks, "rank"), stages,
                       plural(stages, "number"));
  }
  return std::nullopt;
}

/// A generator, and the stages that each rank has under it.
struct Candidate {
  std::string name;
  size_t chunks;
};

/// The plainest go first, to win a tie.
std::vector<Candidate> candidates(const Model& model, const PlanRequest& request) {
  const PlanChoices& choices = request.choices;
  const size_t usual = choices.chunks.value_or(kUsualChunks);
  if (choices.schedule != "auto") return {{choices.schedule, stages_per_rank(choices.schedule, usual)}};
  std::vector<std::string> names = schedule_names();
  std::stable_partition(names.begin(), names.end(), [](const std::string& name) { return name == "1f1b"; });
  // All that it gains is to hide the replicas' exchange.
  if (request.sizes.replicas == 1) std::erase(names, "breadth-first");
  std::vector<Candidate> all;
  for (const std::string& name : names) {
    all.push_back({name, stages_per_rank(name, usual)});
    if (choices.chunks || !has_chunks(name) || request.mesh().ranks() == 1) continue;
    // Where every rank can have some of the head, that is a stage of its own.
    const bool shared_head = request.ranks.size() > 1 && model.options().head_slices >= request.ranks.size();
    for (const size_t chunks : {2U, 4U, 8U}) {
      if (chunks > usual || shared_head) all.push_back({name, chunks + (shared_head ? 1 : 0)});
    }
  }
  return all;
}

std::vector<Candidate> usable_candidates(const Model& model, const PlanRequest& request) {
  std::vector<Candidate> usable = candidates(model, request);
  const auto objection_to = [&](const Candidate& one) {
    return objection(model, request, "--schedule " + one.name, request.ranks.size() * one.chunks);
  };
  const std::string first_objection = objection_to(usable.front()).value_or("");
  std::erase_if(usable, objection_to);
  if (usable.empty()) throw InputError("{}", first_objection);
  return usable;
}

Schedule generate(const Candidate& candidate, const PlanRequest& request) {
  // A lone rank waits for nobody, and holds least if it finishes one microbatch before it starts the next.
  const size_t pieces = request.ranks.size() > 1 ? request.sizes.most_pieces() : 1;
  Schedule schedule = make_schedule(candidate.name, request.ranks.size(),
                                    places_for(request.round_microbatches(), pieces), candidate.chunks);
  validate(schedule);
  schedule.pieces = pieces;
  return schedule;
}

/// Moves the plan's W actions to suit its stages' real costs, where that is quick and costs no fit.
Plan retime(const Model& model, const PlanRequest& request, const Estimator& estimator, Plan plan) {
  constexpr size_t kMostToRetime = 20'000;
  if (plan.layout.stages.size() * request.round_microbatches() > kMostToRetime || request.sizes.most_pieces() > 1) {
    return plan;
  }
  Schedule schedule = retimed(plan.schedule, estimator.stage_costs(plan.layout));
  validate(schedule);
  Plan other = Estimator(model, request, std::move(schedule)).weigh(plan.layout);
  return other.fits() && plan.fits() && other.operations < plan.operations ? other : plan;
}

std::string reason_for(const Plan& chosen, const std::vector<Plan>& plans) {
  std::vector<std::string> others;
  for (const Plan& plan : plans) {
    // Each name is listed once, with its best number of chunks.
    const auto beats = [&](const Plan& other) {
      return other.schedule.name == plan.schedule.name &&
             (&other == &chosen ||
              std::tuple(!other.fits(), other.operations, &other) < std::tuple(!plan.fits(), plan.operations, &plan));
    };
    if (std::ranges::any_of(plans, beats)) continue;
    others.push_back(plan.fits() ? fmt::format("{} {:.2f}x", plan.schedule.name, plan.operations / chosen.operations)
                                 : plan.schedule.name + " does not fit");
  }
  if (!chosen.fits()) return "none fits, and it comes nearest";
  if (others.empty()) return "the only one with this many stages";
  return "the least memory within 2% of the fastest; the others' step times against it: " + join(others, ", ");
}

Plan choose(std::vector<Plan> plans) {
  std::vector<ScheduleCost> costs;
  costs.reserve(plans.size());
  for (const Plan& plan : plans) {
    costs.push_back({plan.fits() ? plan.operations : std::numeric_limits<double>::infinity(), plan.memory_usage});
  }
  Plan& chosen = plans[leanest_of_fastest(costs)];
  chosen.reason = reason_for(chosen, plans);
  return std::move(chosen);
}

Plan plan_without_packing(const Model& model, const PlanRequest& request, SearchEffort effort) {
  const PlanChoices& choices = request.choices;
  check_partition(model.spec(), choices.partition);
  if (!model.options().training) {
    std::vector<size_t> placement(request.ranks.size());
    std::iota(placement.begin(), placement.end(), 0);
    if (const auto reason = objection(model, request, "evaluating", placement.size())) {
      throw InputError("{}", *reason);
    }
    return choose_layout(Estimator(model, request, forward_only(placement, request.round_microbatches())), effort);
  }
  if (const std::optional<Schedule>& file = choices.schedule_file) {
    validate(*file, request.ranks.size(), request.sizes.microbatches());
    if (const auto reason = objection(model, request, file->name, file->stages())) {
      throw InputError("{}", *reason);
    }
    return choose_layout(Estimator(model, request, *file), effort);
  }
  std::vector<Plan> plans;
  for (const Candidate& candidate : usable_candidates(model, request)) {
    const Estimator estimator(model, request, generate(candidate, request));
    Plan plan = choose_layout(estimator, effort);
    plans.push_back(effort == SearchEffort::kFull ? retime(model, request, estimator, std::move(plan))
                                                  : std::move(plan));
  }
  return choices.schedule == "auto" ? choose(std::move(plans)) : std::move(plans.front());
}

void pack_on(size_t rank, const Model& model, const PlanRequest& request, Plan& plan) {
  plan.memory[rank] = with_packed_weights(plan.memory[rank], model, plan.layout.layers_on(rank));
  const double usage = ratio(plan.memory[rank].total(), request.ranks[rank].budget_bytes);
  if (usage > plan.memory_usage) plan.memory_usage = usage, plan.tightest_rank = rank;
}

/// Decoding takes turns with the activations. It answers fewer prompts at once if it must, so it changes no choice.
Plan with_decoding(const Model& model, const PlanRequest& request, Plan plan) {
  const StepSizes& sizes = request.sizes;
  for (size_t rank = 0; rank < plan.memory.size() && plan.fits() && sizes.drawn; ++rank) {
    RankMemory& memory = plan.memory[rank];
    const size_t sequences = ceil_div(sizes.batch_size, sizes.replicas) * sizes.sequences_per_sample;
    const size_t wanted = decoding_bytes(model.spec(), plan.layout.layers_on(rank), sequences,
                                         sizes.seq_len / sizes.sequences_per_sample);
    const size_t spare = request.ranks[rank].budget_bytes - memory.total();
    memory.activations = std::clamp(wanted, memory.activations, memory.activations + spare);
  }
  return plan;
}

}  // namespace

Plan make_plan(const Model& model, const PlanRequest& request, SearchEffort effort) {
  // Packed weights gain less than any other use of memory, so they get only what is left, with room to spare.
  constexpr double kMostUsageWithPacking = 0.8;
  // From here on, a trained weight's copy saves under 1% of a step, for an eighth more of the state's memory.
  constexpr size_t kTokensThatHidePacking = 512;
  // AMX and 8-bit products are so fast that packing for each of them would show at any size.
  const Engines& engines = model.options().engines;
  const bool on_amx = engines.floats == Engine::kAmx || engines.floats == Engine::kOneDnn;
  const bool needless = model.count_parameters(Role::kTrained) > 0 && !on_amx && !engines.integers &&
                        request.sizes.microbatch_tokens() >= kTokensThatHidePacking;
  Plan plan = plan_without_packing(model, request, effort);
  for (size_t rank = 0; rank < plan.memory.size() && plan.fits() && !needless; ++rank) {
    const size_t bytes = with_packed_weights(plan.memory[rank], model, plan.layout.layers_on(rank)).total();
    if (bytes == plan.memory[rank].total() || ratio(bytes, request.ranks[rank].budget_bytes) <= kMostUsageWithPacking) {
      pack_on(rank, model, request, plan);
    }
  }
  return with_decoding(model, request, std::move(plan));
}

std::optional<Plan> rough_plan(const Model& model, const PlanRequest& request) {
  try {
    return make_plan(model, request, SearchEffort::kRough);
  } catch (const std::exception& error) {
    if (is_bad_input(error)) return std::nullopt;
    throw;
  }
}

Plan plan_again(const Model& model, const PlanRequest& request, const Plan& plan) {
  Plan timed = make_plan(model, request);
  // A search from another start may miss the cut that just fits.
  return timed.fits() ? timed : resize_plan(model, request, plan, request.sizes);
}

Plan resize_plan(const Model& model, PlanRequest request, const Plan& plan, StepSizes sizes) {
  request.sizes = sizes;
  const std::optional<Schedule>& file = request.choices.schedule_file;
  const Estimator estimator(
      model, request,
      file ? truncated(*file, sizes.microbatches()) : generate({plan.schedule.name, plan.chunks()}, request));
  const auto packed_alike = [&](Plan other) {
    for (size_t rank = 0; rank < plan.memory.size(); ++rank) {
      if (plan.memory[rank].packs) pack_on(rank, model, request, other);
    }
    return other;
  };
  const Plan plain = estimator.weigh(plan.layout);
  const Plan retimed = packed_alike(file ? plain : retime(model, request, estimator, plain));
  return retimed.fits() ? retimed : packed_alike(plain);
}

}  // namespace stagecoach
