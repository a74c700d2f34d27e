#include "train/setup/forecast.h"

#include <set>

#include "base/error.h"
#include "base/machine.h"
#include "cluster/hosts.h"
#include "cluster/topology.h"
#include "data/mixture.h"
#include "plan/advice.h"
#include "plan/host_split.h"
#include "runtime/shared_data.h"
#include "tasks/table.h"
#include "train/setup/defaults.h"
#include "train/setup/piece_choice.h"
#include "train/setup/step_survey.h"

namespace stagecoach {

Forecast::Forecast(const Console& console, Settings settings) : settings_(std::move(settings)) {
  check_combination(settings_);
  settings_.data.find_files(WantedSplit::kTraining);

  const auto are_there = [](const std::vector<fs::path>& files) { return std::ranges::all_of(files, is_there); };
  const auto kind_if_there = [&](DataOptions options) {
    if (!are_there(options.files)) options.files.clear();
    return kind_of(options);
  };
  const bool records =
      are_there(settings_.data.files) && std::ranges::any_of(settings_.data.files, [&](const fs::path& path) {
        return holds_records(format_of(path, settings_.data.reading));
      });
  settings_.model.rules.checks_bases = false;
  settings_.model.find_starting_adapter(console.notes());
  source_ = ModelSource::find(settings_.model.name,
                              records || task_asked_for(settings_.given) ? HubFiles::kTokenizer : HubFiles::kConfig,
                              console.notes(), settings_.model.rules);
  if (settings_.model.from_scratch) source_.spec.codes.reset();
  // The files decide the frozen weights' type, and whether the head is tied. The config may misstate both.
  if (!settings_.model.from_scratch && !source_.weights_folder.empty() && WeightFiles::are_in(source_.weights_folder)) {
    source_.open_weights(settings_.model.rules);
  }
  prepare_for_lora(settings_.model, source_);
  settings_.data = training_data(settings_.data, source_);
  task_ = choose_task([&] { return kind_if_there(settings_.data); }, settings_.given);
  task_->set_up({source_, settings_.data, settings_.sizes.head_slices, [&](const std::string& name) {
                   return ModelSource::find(name, HubFiles::kTokenizer, console.notes());
                 }});
  const bool examples = !settings_.data.files.empty() && are_there(settings_.data.files) &&
                        (!task_->asked_by().empty() || kind_if_there(settings_.data) != DataKind::kText);
  console.warn_of(source_.warnings);
  fit_to_task(*task_, source_, settings_.data);
  const size_t seq_len = settings_.data.seq_len;
  DataOptions options = settings_.data;
  data_ = DataProfile::of_text(seq_len);
  if (!settings_.validation.files.empty() && !examples) longest_held_out_ = seq_len;
  if (examples) {
    const Threads threads(available_cores());
    DataSplit parts{task_->open(options, threads), nullptr};
    if (source_.spec.classifies()) fit_to_labels(labels_of(*parts.training), source_, options);
    if (settings_.validation.split) {
      parts = split_dataset(std::move(parts.training), *settings_.validation.split, settings_.seed);
    }
    parts.training = mix_sources(std::move(parts.training), settings_.data_weights);
    options = settings_.validation.options(options);
    if (!options.files.empty() && are_there(options.files) &&
        (!task_->asked_by().empty() || kind_if_there(options) != DataKind::kText)) {
      parts.held_out = task_->open(options, threads);
    }
    data_ = DataProfile::of(parts.training->summary(), seq_len);
    samples_ = parts.training->summary().samples;
    sample_kind_ = stagecoach::sample_kind(parts.training->summary());
    if (parts.held_out) longest_held_out_ = DataProfile::of(parts.held_out->summary(), seq_len).longest;
    if (parts.held_out) data_.examples = std::max(data_.examples, parts.held_out->summary().sequences_per_sample);
    examples_ = std::move(parts);
  }
  apply_recipe(settings_, source_, *task_, samples_, data_.answers);
  const size_t positions = needed_positions(settings_.data, std::max(data_.longest, longest_held_out_));
  const Engines engines = share_hosts({RankEnvironment::here(settings_.hosts)}, settings_.hosts).engines;
  model_ = std::make_unique<Model>(
      source_.spec, settings_.model.options(source_, {.positions = positions,
                                                      .engines = engines,
                                                      .head_slices = head_slices(settings_.sizes, source_.spec)}));
}

std::optional<size_t> Forecast::steps() const {
  if (settings_.length.steps || samples_ == 0) return settings_.length.steps;
  return planned_steps(settings_, samples_);
}

double Forecast::step_seconds(const PlanRequest& request, const Plan& plan, double core_gflops) const {
  return stagecoach::step_seconds(*model_, request, plan, data_.typical, core_gflops);
}

StepSizes Forecast::sizes_for(const SizeSettings& wanted) const {
  StepSizes sizes = step_sizes(wanted, data_, settings_.shares_prefixes(), tokens_for_experts(source_.spec));
  sizes.seq_len = std::max(sizes.seq_len, longest_held_out_);
  sizes.task_bytes_per_token = task_->bytes_per_token();
  if (examples_.training) {
    sizes = survey_steps(sizes, settings_, *model_, *examples_.training, examples_.held_out.get());
  }
  return with_piece_rule(sizes, settings_, *model_, data_);
}

PlanRequest Forecast::request_for(size_t ranks, const RankEnvironment& host) const {
  const HostSurvey survey = share_hosts(std::vector(ranks, host));
  std::vector<RankLimits> limits = pipeline_limits(survey.ranks, Mesh(ranks, settings_.sizes.replicas));
  if (const size_t bytes = model_->options().engines.resident_bytes(); bytes > 0) {
    for (RankLimits& rank : limits) rank.least_base_bytes = resident_bytes() + bytes;
  }
  return {sizes_for(settings_.sizes), limits, plan_choices(settings_.choices, settings_.optimizer)};
}

size_t Forecast::fastest_ranks(RankEnvironment host) const {
  if (settings_.hosts.threads) {
    throw InputError("--ranks auto chooses the threads too. Leave out --threads, or give a number of ranks.");
  }
  const std::vector<Core> cores = cores_of(host.cores);
  std::set<size_t> numa_nodes;
  for (const Core& core : cores) numa_nodes.insert(core.node);
  host.budget_bytes = 0;
  const size_t replicas = settings_.sizes.replicas;
  const std::optional<HostSplit> split = fastest_split(
      *model_, request_for(replicas, host), std::max<size_t>(numa_nodes.size(), 1), settings_.hosts.memory_budget);
  return split ? split->ranks : replicas;
}

std::optional<Deployment> Forecast::deploy_on(const Cluster& cluster) const {
  // A survey of the data takes a while, and pieces change none of it.
  std::optional<StepSizes> surveyed;
  const auto sizes_with = [&](size_t replicas, std::optional<size_t> piece_tokens) {
    Settings settings = settings_;
    SizeSettings& sizes = settings.sizes;
    // A count that the user gave, or one beyond the batch, comes back changed and is passed over.
    if (!settings_.given.contains("replicas")) sizes.replicas = std::min(replicas, step_sizes(sizes, data_).batch_size);
    if (!surveyed || surveyed->replicas != sizes.replicas) surveyed = sizes_for(sizes);
    if (!sizes.piece_tokens) sizes.piece_tokens = piece_tokens;
    return with_piece_rule(*surveyed, settings, *model_, data_);
  };
  return recommend(*model_, cluster, plan_choices(settings_.choices, settings_.optimizer), sizes_with);
}

}  // namespace stagecoach
