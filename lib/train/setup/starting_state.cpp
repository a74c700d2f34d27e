#include "train/setup/starting_state.h"

#include <fmt/ranges.h>

#include "base/version.h"
#include "comm/collectives.h"
#include "kernels/cpu.h"
#include "snapshot/migration/migration.h"
#include "snapshot/resume.h"
#include "train/options.h"
#include "train/setup/recall.h"

namespace stagecoach {
namespace {

Recipe recorded_where(const Job& job, FunctionRef<bool(OnResume)> wanted) {
  Recipe recipe;
  for (const RunOptionGroup& group : run_options()) {
    for (const RunOption& option : group.options) {
      if (!option.recording.value || !wanted(option.recording.on_resume)) continue;
      if (std::string value = option.recording.value(job); !value.empty()) recipe["--" + option.name] = value;
    }
  }
  return recipe;
}

}  // namespace

Recipe recorded_settings(const Job& job) {
  Recipe recipe = recorded_where(job, [](OnResume rule) { return rule != OnResume::kSameContents; });
  for (const TaskOption& own : job.task().options()) recipe["--" + own.option.name] = own.value();
  return recipe;
}

RunState starting_state(const Job& job, std::uint64_t weights_hash) {
  const Settings& settings = job.settings();
  const ModelSource& source = job.source();
  const std::string& name = settings.model.name;
  RunState state;
  state.microbatch_size = job.request().sizes.microbatch_size;
  state.engines = job.survey().engines;
  state.lora = job.model().options().lora;
  state.from_scratch = settings.model.from_scratch;
  state.seed = settings.seed;
  state.hub_model = source.commit.empty() ? "" : name;
  state.hub_commit = source.commit;
  state.first_format = settings.save.first_format;
  state.template_clock = settings.data.reading.clock;
  if (state.lora || (source.weights && (source.spec.wrapped || !source.weights->passed_on(source.spec).empty()))) {
    state.base_model = fs::is_directory(name) ? fs::absolute(name).string() : name;
  }
  if (!job.data().dataset || settings.save.out.empty()) return state;

  state.recipe = recorded_settings(job);
  state.recipe.merge(recorded_where(job, [](OnResume rule) { return rule == OnResume::kSameContents; }));
  state.options = options_to_recall(job);
  state.recipe[kMethodKey] = job.task().method();
  state.recipe[kConfigKey] = recipe_hash(source.config_fingerprint());
  // Random weights are fixed by the seed, and matter again only if they stay frozen.
  state.recipe[kWeightsKey] = source.weights || state.lora ? recipe_hash(weights_hash) : "random";

  const DataSummary& data = job.data().dataset->summary();
  state.facts = {{"data", fmt::format("{}, {}", plural(data.samples, sample_kind(data)), plural(data.tokens, "token"))},
                 {"precision", std::string(to_string(job.survey().engines.precision()))}};
  if (source.is_on_hub()) state.facts["base"] = name;
  return state;
}

ResumeCheck resume_check(const Job& job, const RunState& state) {
  ResumeCheck check{state.recipe, {}, job.settings().save.change_optimizer};
  if (state.recipe.empty()) return check;
  for (const auto& [flag, value] : recorded_where(job, [](OnResume rule) { return rule == OnResume::kOptimizer; })) {
    check.optimizer_flags.insert(flag);
  }
  for (const auto& [flag, value] : recorded_where(job, [](OnResume rule) { return rule == OnResume::kFree; })) {
    check.free_flags.insert(flag);
  }
  check.equivalents = older_data_hashes(state.first_format, *job.data().dataset, job.validation().dataset.get());
  return check;
}

std::string starting_model_key(const Job& job, const ResumeCheck& check, std::uint64_t adapter_hash) {
  const Engines& engines = job.survey().engines;
  const StepSizes& sizes = job.request().sizes;
  std::string key = fmt::format(" {} {} {} {} {} {} {} {} {}", version(), to_string(engines.precision()),
                                to_string(engines.floats), to_string(engines.small), simd_name(), blas_kernel_name(),
                                sizes.microbatch_size, sizes.replicas, adapter_hash);
  // All of the rest, so that a new setting cannot be forgotten.
  for (const auto& [flag, value] : check.recipe) {
    if (!check.optimizer_flags.contains(flag)) key += fmt::format(" {} {}", flag, value);
  }
  return key;
}

Settings with_saved_start(World& world, Settings settings) {
  constexpr Purpose kPurpose{"how the run began"};
  if (!settings.save.resume) return settings;
  RunState saved = world.is_root() ? newest_state(settings.save.out) : RunState();
  broadcast(world, saved.microbatch_size, kPurpose);
  if (saved.microbatch_size == 0) return settings;
  if (!settings.sizes.microbatch_size) settings.sizes.microbatch_size = saved.microbatch_size;
  broadcast(world, saved.engines, kPurpose);
  settings.hosts.began = saved.engines;

  FolderRules& rules = settings.model.rules;
  if (saved.hub_model == settings.model.name) rules.commit = saved.hub_commit;
  broadcast_list(world, rules.commit, kPurpose);
  // The recipe holds the run to the files that it accepted when it began.
  rules.ignored = {kIgnoreAll};
  broadcast(world, saved.first_format, kPurpose);
  settings.save.first_format = saved.first_format;
  read_model_as_begun(saved.first_format, settings.model);

  if (world.is_root()) {
    settings.data.reading.clock = saved.template_clock;
    read_data_as_begun(saved, settings.data);
  }
  settings.validation.accepted =
      world.is_root() && (saved.recipe["--keep-best"] == "given" || saved.recipe.contains("--val-data"));
  broadcast(world, settings.validation.accepted, kPurpose);
  return settings;
}

}  // namespace stagecoach
