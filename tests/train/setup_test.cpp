#include <doctest/doctest.h>

#include "base/error.h"
#include "support/models.h"
#include "tasks/table.h"
#include "train/batch_sizer.h"
#include "train/setup/defaults.h"
#include "train/setup/job.h"

namespace stagecoach::test {
namespace {

using Sizes = std::vector<size_t>;

RankEnvironment rank_on(const std::string& host, Range cores) {
  RankEnvironment rank;
  rank.host = host;
  for (size_t core = cores.begin; core < cores.end; ++core) rank.cores.push_back(core);
  rank.core_quota = 1000;
  rank.host_bytes = 1000 * kMiB;
  return rank;
}

Sizes threads_of(const std::vector<RankEnvironment>& ranks) {
  const HostSurvey survey = share_hosts(ranks);
  CHECK(survey.warnings.empty());
  Sizes threads;
  for (const RankResources& resources : survey.ranks) threads.push_back(resources.threads);
  return threads;
}

TEST_CASE("ranks share their host's cores and memory") {
  const RankEnvironment unbound = rank_on("a", {0, 9});
  CHECK(threads_of({unbound}) == Sizes{9});
  CHECK(threads_of({unbound, rank_on("b", {0, 4}), unbound, unbound}) == Sizes{3, 4, 3, 3});
  CHECK(threads_of({rank_on("a", {0, 4}), rank_on("a", {4, 8}), rank_on("a", {0, 4})}) == Sizes{2, 4, 2});
  RankEnvironment rationed = unbound;
  rationed.core_quota = 4;
  rationed.unbound_cores = 64;
  CHECK(threads_of({rationed, rationed}) == Sizes{2, 2});

  RankEnvironment told = rank_on("b", {0, 4});
  told.budget_bytes = 7 * kMiB;
  const HostSurvey survey = share_hosts({unbound, unbound, told, rank_on("c", {0, 1})});
  CHECK(survey.ranks[0].budget_bytes == 450 * kMiB);
  CHECK(survey.ranks[2].budget_bytes == 7 * kMiB);
  CHECK(survey.ranks[3].budget_bytes == 900 * kMiB);

  const std::vector<RankLimits> limits = pipeline_limits(survey.ranks, Mesh(4, 2));
  CHECK(limits.at(0).budget_bytes == 7 * kMiB);
  CHECK(limits.at(1).threads == 1);
  CHECK_THROWS_AS(pipeline_limits(survey.ranks, Mesh(4, 3)), InputError);
}

TEST_CASE("each waste of a host gets one warning, with its remedy") {
  std::vector<RankEnvironment> ranks{rank_on("a", {0, 2}), rank_on("b", {0, 2})};
  std::string remedy;
  SUBCASE("threads bound to fewer cores") { ranks[0].threads = ranks[1].threads = 4, remedy = "--bind-to none"; }
  SUBCASE("more ranks than cores") { ranks.assign(3, rank_on("a", {0, 2})), remedy = "a runs 3 threads on 2 cores"; }
  SUBCASE("idle cores") { ranks[0].unbound_cores = 3, ranks[1].unbound_cores = 64, remedy = "2 of the 64 cores of b"; }
  SUBCASE("a fallback kernel") { ranks[1].better_blas_kernel = "Haswell", remedy = "OPENBLAS_CORETYPE=Haswell"; }
  SUBCASE("a budget beyond the host") { ranks[1].budget_bytes = 2 * kGiB, remedy = "--memory-budget"; }
  const std::vector<std::string> warnings = share_hosts(ranks).warnings;
  REQUIRE(warnings.size() == 1);
  CHECK(contains(warnings.front(), remedy));
}

TEST_CASE("the default microbatch leaves a pipeline several, whatever the threads and the budget") {
  for (const size_t batch : {1U, 3U, 4U, 16U, 100U}) {
    for (const size_t seq_len : {1U, 19U, 256U, 4096U}) {
      Settings settings;
      settings.sizes.batch_size = batch;
      const StepSizes sizes = step_sizes(settings.sizes, DataProfile::of_text(seq_len));
      CHECK(sizes.microbatches() >= std::min<size_t>(batch, 4));
      settings.hosts.threads = 32;
      settings.hosts.memory_budget = kMiB;
      CHECK(step_sizes(settings.sizes, DataProfile::of_text(seq_len)).microbatch_size == sizes.microbatch_size);
    }
  }
}

TEST_CASE("the default microbatch of a large mixture gives each expert enough rows") {
  const auto microbatch = [](size_t experts, size_t chosen, size_t width) {
    ModelSpec spec;
    spec.width = width;
    spec.mixture.experts = experts;
    spec.mixture.width = width;
    spec.mixture.router.routing.chosen = chosen;
    return step_sizes(SizeSettings(), DataProfile::of_text(256), false, tokens_for_experts(spec)).microbatch_size;
  };
  CHECK(microbatch(32, 4, 128) == 2);
  CHECK(microbatch(32, 4, 2048) == 4);
  CHECK(microbatch(256, 8, 2048) == 8);
}

TEST_CASE("the recipe follows the model, the method and the data, and leaves alone what is given") {
  ModelSource published = oracle_source("llama");
  Settings given;
  const auto recipe = [&](const ModelSource& source, size_t samples, AnswerKind answers,
                          DataKind kind = DataKind::kExamples) {
    Settings settings = given;
    apply_recipe(settings, source, *choose_task([&] { return kind; }, {}), samples, answers);
    const LearningRate rate = learning_rate(settings.rate);
    return fmt::format("{} steps of {}, {} {} to {} after {}", planned_steps(settings, samples),
                       settings.sizes.batch_size.value_or(0), rate.peak, to_string(rate.decay), rate.least,
                       rate.warmup_steps);
  };
  using enum AnswerKind;
  CHECK(recipe(random_source(published.spec), 360, kLabels) == "23 steps of 16, 0.001 constant to 0.0001 after 0");
  CHECK(recipe(published, 360, kLabels) == "180 steps of 8, 0.0001 linear to 0 after 11");
  CHECK(recipe(published, 80, kLabels) == "150 steps of 8, 0.0001 linear to 0 after 9");
  CHECK(recipe(published, 360, kJson) == "180 steps of 8, 0.0002 linear to 0 after 11");
  CHECK(recipe(published, 320, kFreeText) == "80 steps of 8, 0.0001 linear to 0 after 5");
  CHECK(recipe(published, 320, kFreeText, DataKind::kPreferences) == "20 steps of 16, 1e-06 linear to 0 after 1");
  given.model.lora_rank = 16;
  CHECK(recipe(published, 4800, kLabels) == "600 steps of 16, 0.002 linear to 0 after 37");
  CHECK(recipe(published, 4800, kJson) == "300 steps of 16, 0.002 linear to 0 after 18");
  published.spec.width = 4096;
  CHECK(recipe(published, 4800, kFreeText) == "300 steps of 16, 0.00019 linear to 0 after 18");

  given.sizes.batch_size = 36;
  given.rate = {.peak = 1, .least = {}, .decay = Decay::kCosine, .warmup_steps = {}};
  CHECK(recipe(published, 360, kLabels) == "150 steps of 36, 1 cosine to 0.1 after 0");
  given.rate.least = 2;
  CHECK(contains(message_of<InputError>([&] { recipe(published, 360, kLabels); }), "--min-lr"));
}

TEST_CASE("sizes that cannot work are refused by flag") {
  ModelSource published = oracle_source("llama");
  const std::unique_ptr<Task> task = choose_task([&] { return DataKind::kText; }, {});
  Settings settings;
  fit_to_task(*task, published, settings.data);
  CHECK(settings.data.seq_len == published.spec.positions);
  settings.data.seq_len = published.spec.positions + 1;
  settings.sizes.batch_size = 2;
  settings.sizes.replicas = 3;
  CHECK(contains(message_of<InputError>([&] { fit_to_task(*task, published, settings.data); }), "--seq-len"));
  CHECK(contains(message_of<InputError>([&] { step_sizes(settings.sizes, DataProfile::of_text(8)); }), "--replicas"));
  CHECK(contains(message_of<InputError>([] { read_schedule_file("2f2b"); }), "--schedule 2f2b"));
}

/// A job of one rank, planned but with no weights.
struct Planned {
  Planned() {
    settings.model.name = "gpt-tiny";
    settings.data.files = {oracle("text.txt")};
    settings.data.seq_len = 256;
    settings.sizes.batch_size = 8;
    settings.sizes.microbatch_size = 2;
    settings.hosts.threads = 1;
    settings.hosts.precision = Precision::kF32;
  }

  Job job() { return {world, Console(false), settings, Job::Kind::kTraining}; }

  World world;
  Settings settings;
};

BatchSizer sizer_of(const Job& job) { return {job.settings().sizes, job.model(), job.request(), job.plan()}; }

/// Ranks that idle, are faster at larger sizes, and use just the planned memory. Returns the last size.
size_t adapt(const Job& job) {
  BatchSizer sizer = sizer_of(job);
  DynamicBatchingManager& manager = sizer.manager();
  for (size_t step = 0; step < 60; ++step) {
    const size_t size = manager.get_current_batch_size();
    const Plan plan = sizer.plan_for(size);
    CHECK(plan.fits());
    CHECK(plan.schedule.microbatches() == sizer.sizes_for(size).microbatches());
    manager.update_step(plan.memory_usage, 0.5, static_cast<double>(size));
  }
  return manager.get_current_batch_size();
}

TEST_CASE_FIXTURE(Planned, "dynamic batching adapts the size that it is asked to, within its limits") {
  CHECK(adapt(job()) == 8);
  settings.sizes.most = 20;
  settings.sizes.dynamic = DynamicBatching::kGlobal;
  CHECK(adapt(job()) == 20);
  settings.sizes.dynamic = DynamicBatching::kMicro;
  CHECK(adapt(job()) == 8);
  settings.sizes.least = 3;
  CHECK(contains(message_of<InputError>([&] { adapt(job()); }), "the microbatch size starts at 2"));
}

TEST_CASE_FIXTURE(Planned, "the batch grows only as far as the memory model allows") {
  settings.sizes.dynamic = DynamicBatching::kGlobal;
  settings.choices.schedule = "gpipe";
  settings.hosts.memory_budget = 2 * job().plan().fullest_bytes();
  settings.sizes.most = 10'000;
  const Job limited = job();
  const size_t size = adapt(limited);
  CHECK(sizer_of(limited).plan_for(size).memory_usage <= 0.85);
  CHECK(sizer_of(limited).plan_for(size + 1).memory_usage > 0.85);
}

TEST_CASE_FIXTURE(Planned, "the largest microbatch that is said to fit does, and the next does not") {
  settings.sizes.batch_size = 64;
  settings.choices = {.schedule = "1f1b", .checkpointing = Checkpointing::kOff};
  settings.hosts.memory_budget = 2 * job().plan().fullest_bytes();
  settings.sizes.dynamic = DynamicBatching::kMicro;
  const Job limited = job();
  const BatchSizer sizer = sizer_of(limited);
  const size_t size = sizer.largest_microbatch(limited.request().sizes);
  CHECK(size > 2);
  CHECK(sizer.plan_for(size).fits());
  CHECK(!sizer.plan_for(size + 1).fits());
}

TEST_CASE_FIXTURE(Planned, "a schedule from a file is never asked for more microbatches than it lists") {
  const Scratch scratch;
  settings.choices.schedule = scratch.write("two.csv", "0F0,0B0,0F1,0B1\n");
  settings.sizes.batch_size = 5;
  settings.sizes.microbatch_size = 3;
  settings.sizes.dynamic = DynamicBatching::kGlobal;
  CHECK(adapt(job()) == 6);
  settings.sizes.dynamic = DynamicBatching::kMicro;
  CHECK(adapt(job()) == 5);
}

}  // namespace
}  // namespace stagecoach::test
