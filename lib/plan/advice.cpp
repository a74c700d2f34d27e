#include "plan/advice.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/architecture.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "kernels/cpu.h"
#include "schedules/generators.h"

namespace stagecoach {

namespace {

/// The first of the leaner ways to hold the model that fits, those that change the result least first.
std::optional<std::string> leaner_method(const Model& model, const PlanRequest& request) {
  ModelOptions options = model.options();
  const auto fits = [&] { return make_plan(Model(model.spec(), options), request, SearchEffort::kRough).fits(); };
  std::string lora;
  if (options.training && !options.lora) {
    PlanRequest lean = request;
    lean.choices.optimizer = &adamw_8bit();
    if (request.choices.optimizer != lean.choices.optimizer && make_plan(model, lean, SearchEffort::kRough).fits()) {
      return fmt::format("--optimizer {}", lean.choices.optimizer->name);
    }
    options.lora = {16, 32, {}};
    if (fits()) return "--lora-rank 16, which trains only adapters";
    lora = "--lora-rank 16 ";
  }
  for (const size_t bits : {8U, 4U}) {
    options.base_bits = bits;
    if (fits()) return fmt::format("{}--base-bits {}", lora, bits);
  }
  return std::nullopt;
}

}  // namespace

std::optional<size_t> fewest_ranks(const Model& model, PlanRequest request) {
  PlanChoices& choices = request.choices;
  if (choices.schedule_file) return std::nullopt;
  choices.partition.clear();
  const RankLimits limits = std::ranges::min(request.ranks, {}, &RankLimits::budget_bytes);
  // What fits after a rough search fits after a full one, which only goes on from there.
  const auto fits = [&](size_t ranks, SearchEffort effort = SearchEffort::kRough) {
    request.ranks.assign(ranks, limits);
    return make_plan(model, request, effort).fits();
  };
  // No count can do with less than the weights and their state, or hold half a layer.
  const LayerNeeds needs(model, request);
  size_t state = 0;
  for (size_t layer = 0; layer < needs.costs.size(); ++layer) {
    const size_t own = needs.state_bytes(layer);
    if (own > limits.budget_bytes) return std::nullopt;
    state += own;
  }
  const size_t most =
      most_stages(model) /
      (choices.schedule == "auto" ? 1 : stages_per_rank(choices.schedule, choices.chunks.value_or(kUsualChunks)));
  size_t too_few = state / limits.budget_bytes;
  if (too_few >= most) return std::nullopt;
  size_t enough = too_few + 1;
  for (size_t stride = ceil_div(enough, 8); !fits(enough); stride *= 2) {
    if (enough == most) return std::nullopt;
    too_few = enough;
    enough = std::min(enough + stride, most);
  }
  while (enough - too_few > 1) {
    const size_t middle = (too_few + enough) / 2;
    (fits(middle) ? enough : too_few) = middle;
  }
  return enough > 1 && fits(enough - 1, SearchEffort::kFull) ? enough - 1 : enough;
}

std::string explain_misfit(const Model& model, const PlanRequest& request, const Plan& plan) {
  const size_t rank = plan.tightest_rank;
  const RankMemory& memory = plan.memory[rank];
  const size_t budget = request.ranks[rank].budget_bytes;
  std::vector<std::string> remedies{fmt::format("--memory-budget {}MiB or more", least_budget(plan) / kMiB)};
  const std::optional<std::string> method = leaner_method(model, request);
  if (method) remedies.insert(remedies.begin(), *method);
  if (const auto ranks = fewest_ranks(model, request); ranks > request.ranks.size()) {
    remedies.push_back(fmt::format("{} with this budget each", plural(*ranks * request.sizes.replicas, "rank")));
  }
  if (memory.base + memory.state() < budget) {
    if (request.choices.checkpointing == Checkpointing::kOff) remedies.emplace_back("--checkpoint-activations auto");
    if (request.choices.schedule != "auto") remedies.emplace_back("--schedule auto");
    remedies.emplace_back(request.sizes.microbatch_size > 1 ? "a smaller --microbatch-size or --seq-len"
                                                            : "a shorter --seq-len");
  }
  if (request.sizes.most().prefix_tokens > request.sizes.seq_len) remedies.emplace_back("--share-prefixes off");
  if (!request.choices.partition.empty()) remedies.emplace_back("--partition auto");
  if (!method && !model.options().lora && memory.optimizer > memory.total() / 4) {
    remedies.emplace_back("--lora-rank, which trains only adapters");
  }
  return fmt::format(
      "rank {} needs {} ({} bytes), but its --memory-budget is {} ({} bytes): {} for weights and optimizer, {} for "
      "activations and {} for the process. Use {}.",
      rank, format_bytes(memory.total()), memory.total(), format_bytes(budget), budget, format_bytes(memory.state()),
      format_bytes(memory.activations + memory.transfers), format_bytes(memory.base), join(remedies, ", or "));
}

double typical_core_gflops() {
  const std::string simd = simd_name();
  return simd.starts_with("AVX3") ? 140 : simd == "AVX2" ? 90 : kArm ? 50 : 25;
}

double time_share_in_int8(const Model& model, const PlanRequest& request, const Plan& plan, Engine int8) {
  if (!outruns_floats(int8)) return 1;
  ModelOptions options = model.options();
  options.engines.integers = int8;
  const Model rounded(model.spec(), options);
  const auto time_of = [&](const Model& one) {
    return Estimator(one, request, plan.schedule).weigh(plan.layout).operations;
  };
  return ratio(time_of(rounded), time_of(model));
}

std::string advice_on_int8(const Model& model, const PlanRequest& request, const Plan& plan, Engine int8) {
  constexpr double kLeastSaving = 0.1;
  const double saving = 1 - time_share_in_int8(model, request, plan, int8);
  if (saving < kLeastSaving) return "";
  return fmt::format("--precision int8 would save about {:.0f}% of the time, and changes results slightly",
                     5 * std::round(20 * saving));
}

double step_seconds(const Model& model, PlanRequest request, const Plan& plan, size_t typical_tokens,
                    double core_gflops) {
  StepSizes& sizes = request.sizes;
  if (typical_tokens == sizes.seq_len && !sizes.sharing) return plan.operations / (core_gflops * 1e9);
  sizes.seq_len = typical_tokens;
  if (sizes.sharing) {
    sizes.sharing->survey.tokens = sizes.sharing->survey.typical_tokens;
    sizes.sharing->survey.complete = true;
  }
  return Estimator(model, request, plan.schedule).weigh(plan.layout).operations / (core_gflops * 1e9);
}

double tokens_per_second(const PlanRequest& request, const Plan& plan, double core_gflops) {
  return static_cast<double>(request.sizes.batch_size * request.sizes.seq_len) * core_gflops * 1e9 / plan.operations;
}

}  // namespace stagecoach
