#include <doctest/doctest.h>

#include "base/strings.h"
#include "pipeline/rig.h"
#include "plan/advice.h"
#include "plan/deployment.h"
#include "plan/host_split.h"
#include "plan/layer_timing.h"
#include "schedules/validator.h"

namespace stagecoach::test {
namespace {

constexpr size_t kAmple = 1024 * kGiB;

Model gpt(size_t blocks, size_t width = 384, size_t vocabulary = 256) {
  return {spec_of("gpt2", fmt::format(R"("n_layer": {}, "n_embd": {}, "n_head": 4, "vocab_size": {})", blocks, width,
                                      vocabulary)),
          {.positions = 1024}};
}

PlanRequest request_for(size_t ranks, size_t budget, PlanChoices choices = {}, StepSizes sizes = {16, 2, 256}) {
  return {sizes, std::vector(ranks, RankLimits{budget}), std::move(choices)};
}

size_t recomputed(const Plan& plan) { return static_cast<size_t>(std::ranges::count(plan.layout.recomputed, true)); }

void check_sound(const Model& model, const PlanRequest& request, const Plan& plan) {
  validate(plan.schedule, request.ranks.size(), request.sizes.microbatches());
  CHECK(plan.layout.placement == plan.schedule.placement());
  REQUIRE(plan.layout.stages.size() == plan.schedule.stages());
  size_t next = 0;
  for (const Range stage : plan.layout.stages) {
    CHECK((stage.begin == next && stage.end > stage.begin));
    next = stage.end;
  }
  CHECK(next == model.layers().size());
  CHECK_FALSE((plan.layout.recomputed.front() || plan.layout.recomputed.back()));

  size_t gradients = 0;
  bool within_budgets = true;
  for (size_t rank = 0; rank < request.ranks.size(); ++rank) {
    gradients += plan.memory.at(rank).gradients;
    within_budgets = within_budgets && plan.memory[rank].total() <= request.ranks[rank].budget_bytes;
  }
  CHECK(gradients == model.count_parameters(Role::kTrained) * sizeof(float));
  CHECK(plan.fits() == within_budgets);
  CHECK((plan.idle_share() >= 0 && plan.idle_share() < 1));
}

TEST_CASE("any request gets a sound plan, and the advice for one that does not fit works") {
  std::vector<std::string> names = schedule_names();
  names.emplace_back("auto");
  size_t misfits = 0;
  constexpr size_t kSeeds = 150;
  for (size_t seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    const RandomKey key(seed);
    const size_t ranks = 1 + key.bits(0) % 4;
    const Model model = gpt(ranks + key.bits(1) % 6, 64 * (1 + key.bits(2) % 8), 100 + key.bits(3) % 9000);
    PlanRequest request =
        request_for(ranks, (40 + key.bits(4) % 160) * kMiB,
                    {.schedule = names[seed % names.size()], .checkpointing = static_cast<Checkpointing>(seed % 3)},
                    {1 + key.bits(5) % 20, 1 + key.bits(6) % 3, 32 + key.bits(7) % 600});
    for (size_t rank = 0; seed % 2 == 1 && rank < ranks; ++rank) {
      request.ranks[rank].budget_bytes += key.with(rank).bits(0) % 100 * kMiB;
    }
    const Plan plan = make_plan(model, request);
    check_sound(model, request, plan);
    if (plan.fits()) continue;
    ++misfits;
    const size_t least = std::ranges::min(request.ranks, {}, &RankLimits::budget_bytes).budget_bytes;
    const auto fits = [&](size_t count, size_t budget) {
      return make_plan(model, request_for(count, budget, request.choices, request.sizes)).fits();
    };
    CHECK(fits(ranks, least_budget(plan)));
    if (seed % 2 == 0) CHECK_FALSE(fits(ranks, least_budget(plan) - kMiB));
    if (const std::optional<size_t> fewest = fewest_ranks(model, request)) {
      CHECK(fits(*fewest, least));
      if (*fewest > 1) CHECK_FALSE(fits(*fewest - 1, least));
    }
  }
  CHECK((misfits > kSeeds / 5 && misfits < kSeeds * 4 / 5));
}

TEST_CASE("the planned activations cover what a step takes from the pool, closely") {
  const ModelSource source = oracle_source("qwen3");
  const LoadedModel model(source, {.positions = 64});
  const Batch batch = text_batch(10, 60, 64);
  for (const std::string& name : schedule_names()) {
    for (const Checkpointing checkpointing : {Checkpointing::kOff, Checkpointing::kFull}) {
      INFO(name, " with checkpoints ", checkpointing == Checkpointing::kFull);
      const Plan plan =
          make_plan(model, request_for(1, kAmple, {.schedule = name, .checkpointing = checkpointing}, {60, 10, 64}));
      World world;
      BufferPool pool;
      Executor(world, model, plan.layout, {Threads(), &pool}).run(plan.schedule, {batch, {0, batch.microbatches()}});
      // Two huge pages are set aside for the pools' ends.
      const size_t planned = plan.memory[0].activations + plan.memory[0].transfers - 2 * BufferPool::kHugePage;
      CHECK(pool.peak_bytes_in_use() <= planned);
      if (checkpointing == Checkpointing::kOff) CHECK(ratio(planned, pool.peak_bytes_in_use()) < 1.15);
    }
  }
}

TEST_CASE("auto recomputes nothing with room to spare, and otherwise no layer that it could spare") {
  const Model model = gpt(8);
  const auto plan_with = [&](size_t budget, Checkpointing checkpointing) {
    return make_plan(
        model, request_for(2, budget, {.schedule = "gpipe", .partition = {4, 4}, .checkpointing = checkpointing}));
  };
  const Plan off = plan_with(kAmple, Checkpointing::kOff);
  const Plan full = plan_with(kAmple, Checkpointing::kFull);
  CHECK(recomputed(full) == 16);
  CHECK(recomputed(make_plan(model, request_for(2, kAmple))) == 0);
  CHECK(recomputed(plan_with(off.fullest_bytes(), Checkpointing::kAuto)) == 0);
  CHECK(plan_with(full.fullest_bytes(), Checkpointing::kAuto).fits());

  const size_t budget = (off.fullest_bytes() + full.fullest_bytes()) / 2;
  const Plan halfway = plan_with(budget, Checkpointing::kAuto);
  CHECK(halfway.fits());
  CHECK((off.operations < halfway.operations && halfway.operations < full.operations));
  const PlanRequest request = request_for(2, budget);
  const Estimator estimator(model, request, halfway.schedule);
  for (size_t layer = 0; layer < model.layers().size(); ++layer) {
    Layout spared = halfway.layout;
    spared.recomputed[layer] = false;
    CHECK(estimator.weigh(spared).fits() == !halfway.layout.recomputed[layer]);
  }
}

TEST_CASE("a rank that was timed at half the speed gets a third of the work") {
  const Model model = gpt(12);
  PlanRequest request = request_for(2, kAmple, {.schedule = "1f1b"}, {32, 1, 256});
  request.ranks[0].paces.assign(model.layers().size(), 2);
  CHECK(make_plan(model, request).layout.blocks_on(0).size() == 4);
}

TEST_CASE("ranks of nearly one speed get the same paces, and one that was not timed gets the mean") {
  std::vector<std::vector<double>> ranks{{1, 2}, {2, 4}, {1.25, 2}, {}};
  pool_paces(ranks);
  CHECK(ranks[0] == std::vector{1.125, 2.0});
  CHECK(ranks[2] == ranks[0]);
  CHECK(ranks[1] == std::vector{2.0, 4.0});
  CHECK(ranks[3][1] == doctest::Approx(8.0 / 3));
}

TEST_CASE("every layer gets a pace, unless the rank has no memory to time any") {
  const Model model = gpt(2, 64);
  const PlanRequest request = request_for(1, kAmple);
  Plan plan = make_plan(model, request);
  const std::vector<double> paces = time_layers(model, request, plan, 0, 100);
  REQUIRE(paces.size() == model.layers().size());
  CHECK(std::ranges::min(paces) > 0);
  CHECK(paces[1] == paces[3]);
  plan.memory[0] = {};
  CHECK(time_layers(model, request, plan, 0, 100).empty());
}

TEST_CASE("replicas take the memory of breadth-first only where their link is slow") {
  const Model model = gpt(8);
  PlanRequest request = request_for(1, kAmple, {}, {8, 1, 256, 2});
  request.operations_per_byte = 1;
  CHECK(make_plan(model, request).schedule.name != "breadth-first");
  request.operations_per_byte = 1000;
  CHECK(make_plan(model, request).schedule.name == "breadth-first");
}

TEST_CASE("slices of a large head, and pieces of a lone sequence, keep two ranks busy") {
  const auto idle = [](size_t head_slices, StepSizes sizes) {
    const Model model(gpt(6, 384, 65536).spec(), {.positions = 1024, .head_slices = head_slices});
    return make_plan(model, request_for(2, kAmple, {}, sizes)).idle_share();
  };
  CHECK(idle(1, {16, 1, 256}) > 0.25);
  CHECK(idle(16, {16, 1, 256}) < 0.1);
  StepSizes lone{1, 1, 1024};
  CHECK(idle(16, lone) > 0.4);
  lone.pieces = {128, 10'000};
  CHECK(idle(16, lone) < 0.2);
}

TEST_CASE("the partition counts the head, and follows each rank's memory and threads") {
  const auto blocks_on_first = [](const Model& model, const PlanRequest& request) {
    const Plan plan = make_plan(model, request);
    CHECK(plan.fits());
    return plan.layout.blocks_on(0).size();
  };
  PlanRequest request = request_for(2, kAmple, {.schedule = "1f1b"}, {32, 1, 256});
  const Model model = gpt(12);
  CHECK(blocks_on_first(model, request) == 6);
  CHECK(blocks_on_first(gpt(12, 384, 30000), request) >= 8);
  request.ranks[1].threads = 4;
  CHECK(blocks_on_first(model, request) <= 4);
  request.ranks[1].budget_bytes = 150 * kMiB;
  CHECK(blocks_on_first(model, request) >= 8);
}

TEST_CASE("auto takes the leanest schedule within 2% of the fastest") {
  const Model model = gpt(12);
  const Plan chosen = make_plan(model, request_for(3, kAmple));
  std::vector<Plan> plans;
  for (const std::string& name : schedule_names()) plans.push_back(make_plan(model, request_for(3, kAmple, {name})));
  const double limit = 1.02 * std::ranges::min(plans, {}, &Plan::operations).operations;
  CHECK(chosen.operations <= limit);
  for (const Plan& plan : plans) CHECK((plan.operations > limit || plan.fullest_bytes() >= chosen.fullest_bytes()));
}

TEST_CASE("a manual partition is kept, or refused with what would work") {
  const Model model = gpt(4);
  const Plan plan = make_plan(model, request_for(2, kAmple, {.partition = {0, 3, 1, 0}}));
  CHECK(plan.layout.stages == stages_of_blocks({0, 3, 1, 0}));

  const auto refusal = [&](size_t ranks, const PlanChoices& choices) {
    return message_of<InputError>([&] { make_plan(model, request_for(ranks, kAmple, choices)); });
  };
  CHECK(contains(refusal(2, {.partition = {2, 3}}), "add up to 4"));
  CHECK(contains(refusal(3, {.partition = {2, 0, 2}}), "leaves a stage with nothing"));
  CHECK(contains(refusal(3, {.partition = {2, 2}}), "Give 3 numbers"));
  CHECK(contains(refusal(2, {.schedule = "zb-v", .partition = {2, 2}}), "Give 4 numbers"));
  CHECK(contains(refusal(11, {}), "at most 10 ranks"));
  CHECK(contains(refusal(6, {.schedule = "zb-v"}), "at most 5 ranks"));
  const PlanRequest unknown = request_for(2, kAmple, {.schedule = "2f2b"});
  CHECK(contains(message_of<ScheduleError>([&] { make_plan(model, unknown); }), "1f1b"));
}

TEST_CASE("a plan that does not fit names the rank, the bytes and the remedies") {
  const Model model = gpt(12);
  const PlanRequest request = request_for(2, 150 * kMiB);
  const Plan plan = make_plan(model, request);
  REQUIRE_FALSE(plan.fits());
  const std::string message = explain_misfit(model, request, plan);
  INFO(message);
  CHECK(message.starts_with(fmt::format("rank {} needs", plan.tightest_rank)));
  CHECK(contains(message, fmt::format("({} bytes)", plan.fullest_bytes())));
  CHECK(contains(message, fmt::format("--memory-budget {}MiB", least_budget(plan) / kMiB)));
  CHECK(contains(message, fmt::format("{} ranks", fewest_ranks(model, request).value_or(0))));
}

TEST_CASE("resizing a plan keeps its layout") {
  const Model model = gpt(6);
  PlanRequest request = request_for(2, kAmple, {"zb-h1"});
  const Plan plan = make_plan(model, request);
  const Plan resized = resize_plan(model, request, plan, {16, 4, 256});
  request.sizes.microbatch_size = 4;
  check_sound(model, request, resized);
  CHECK(resized.layout.stages == plan.layout.stages);
  CHECK(resized.fullest_bytes() > plan.fullest_bytes());
}

TEST_CASE("a Llama of 70 billion parameters is planned on 64 ranks") {
  const Model model(spec_of("llama", R"("hidden_size": 8192, "num_hidden_layers": 80, "num_attention_heads": 64,
      "num_key_value_heads": 8, "intermediate_size": 28672, "vocab_size": 128256)"),
                    {.positions = 2048});
  CHECK(model.count_parameters(Role::kTrained) == 70'553'706'496);
  const PlanRequest request = request_for(64, 32 * kGiB, {}, {128, 1, 2048});
  const Plan plan = make_plan(model, request);
  check_sound(model, request, plan);
  CHECK(plan.fits());
  CHECK_FALSE(fewest_ranks(model, request_for(64, 8 * kGiB, {}, request.sizes)));
}

TEST_CASE("a recommendation uses all of a cluster's cores, within its memory") {
  const Model model = gpt(12, 768, 50257);
  const auto best_for = [&](size_t bytes_per_node, double gigabits) {
    return recommend(model, {4, 4, bytes_per_node, gigabits}, {"1f1b"},
                     [](size_t replicas, std::optional<size_t> /*piece_tokens*/) {
                       return StepSizes{64, 1, 256, replicas};
                     })
        .value_or(Deployment());
  };
  const Deployment ample = best_for(64 * kGiB, 1000);
  const Deployment slow_network = best_for(64 * kGiB, 1);
  const Deployment tight = best_for(kGiB, 1000);
  for (const Deployment* best : {&ample, &slow_network, &tight}) {
    REQUIRE(best->ranks() > 0);
    check_sound(model, best->request, best->plan);
    CHECK(best->plan.fits());
    CHECK(best->request.ranks.size() * best->request.sizes.replicas == best->ranks());
    CHECK(best->ranks_per_node * best->request.ranks[0].threads == 4);
    CHECK(best->tokens_per_second <= ample.tokens_per_second);
  }
  CHECK(tight.ranks_per_node * tight.plan.fullest_bytes() <= kGiB);
  CHECK(slow_network.request.sizes.replicas < ample.request.sizes.replicas);
  CHECK(best_for(256 * kMiB, 10).ranks() == 0);
}

}  // namespace
TEST_CASE("a host's cores go to ranks if a pipeline stays full, and to threads if not") {
  const auto on_host = [](size_t ranks, StepSizes sizes) {
    return PlanRequest{sizes, std::vector(ranks, RankLimits{kAmple / ranks, 32 / ranks})};
  };
  const auto fastest = [](const Model& model, const PlanRequest& request, size_t numa_nodes = 1) {
    const HostSplit split = fastest_split(model, request, numa_nodes, std::nullopt).value_or(HostSplit());
    CHECK(split.ranks * split.threads == 32 * request.sizes.replicas);
    return split.ranks;
  };
  const Model deep = gpt(32);
  const StepSizes many{128, 1, 256};
  const StepSizes one{1, 1, 256};
  CHECK(fastest(deep, on_host(1, many)) >= 8);
  CHECK(fastest(deep, on_host(4, one)) == 1);
  CHECK(fastest(gpt(2, 384, 200000), on_host(1, many)) == 1);
  CHECK(fastest(deep, on_host(1, {2, 1, 256, 2})) == 2);

  SUBCASE("a rank keeps to a NUMA node if that costs little") {
    const StepSizes few{3, 1, 256};
    CHECK(fastest(deep, on_host(1, few)) < 4);
    CHECK(fastest(deep, on_host(1, few), 4) == 4);
  }
  SUBCASE("a small budget or a fixed partition decides") {
    CHECK(fastest_split(deep, on_host(1, one), 1, 400 * kMiB).value_or(HostSplit()).ranks == 4);
    CHECK_FALSE(fastest_split(deep, on_host(1, one), 1, kMiB));
    PlanRequest fixed = on_host(1, one);
    fixed.choices = {.schedule = "1f1b", .partition = {16, 16}};
    CHECK(fastest(deep, fixed) == 2);
  }
  SUBCASE("only a much slower layout is warned of") {
    CHECK(contains(split_warning(deep, on_host(2, one), std::nullopt).value_or(""), "1 rank with 32 threads"));
    CHECK_FALSE(split_warning(deep, on_host(1, one), std::nullopt));
    CHECK_FALSE(split_warning(deep, on_host(16, many), std::nullopt));
  }
}

}  // namespace stagecoach::test
