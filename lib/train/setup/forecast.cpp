#include "train/setup/forecast.h"

#include "base/machine.h"
#include "cluster/hosts.h"
#include "cluster/topology.h"
#include "data/split.h"

namespace stagecoach {

Forecast::Forecast(const Console& console, Settings settings) : settings_(std::move(settings)) {
  check_combination(settings_);

  const auto are_examples = [&](const std::vector<fs::path>& files) {
    return std::ranges::all_of(files, is_there) && holds_examples(files, settings_.reading);
  };
  const bool examples = are_examples(settings_.data);
  source_ = ModelSource::find(settings_.model, examples ? HubFiles::kTokenizer : HubFiles::kConfig, console.notes(),
                              folder_rules(settings_));
  // The files decide the frozen weights' type, and whether the head is tied. The config may misstate both.
  if (!settings_.from_scratch && !source_.weights_folder.empty() && WeightFiles::are_in(source_.weights_folder)) {
    FolderRules rules = folder_rules(settings_);
    rules.checks_bases = false;
    source_.open_weights(rules);
  }
  console.warn_of(source_.warnings);
  const size_t seq_len = sequence_length(settings_, source_, examples);
  data_ = DataProfile::of_text(seq_len);
  if (!settings_.val_data.empty()) longest_held_out_ = seq_len;
  if (examples) {
    DataOptions options = data_options(settings_, source_, seq_len);
    const Threads threads(available_cores());
    DataSplit parts{open_dataset(options, threads), nullptr};
    if (settings_.val_split) parts = split_dataset(std::move(parts.training), *settings_.val_split, settings_.seed);
    options.files = settings_.val_data;
    options.flag = "--val-data";
    if (are_examples(options.files)) parts.held_out = open_dataset(options, threads);
    data_ = DataProfile::of(parts.training->summary(), seq_len);
    samples_ = parts.training->summary().samples;
    if (parts.held_out) longest_held_out_ = parts.held_out->summary().longest_sample;
  }
  const Precision precision =
      share_hosts({RankEnvironment::here(settings_.hosts)}, settings_.hosts.precision).precision;
  model_ = std::make_unique<Model>(source_.spec, model_options(settings_, source_, seq_len, true, precision));
}

std::optional<size_t> Forecast::steps() const {
  if (settings_.steps || samples_ == 0) return settings_.steps;
  return settings_.epochs.value_or(1) * ceil_div(samples_, step_sizes(settings_, data_).batch_size);
}

double Forecast::step_seconds(const PlanRequest& request, const Plan& plan, double core_gflops) const {
  if (data_.typical == request.sizes.seq_len) return plan.operations / (core_gflops * 1e9);
  PlanRequest typical = request;
  typical.sizes.seq_len = data_.typical;
  return Estimator(*model_, typical, plan.schedule).weigh(plan.layout).operations / (core_gflops * 1e9);
}

StepSizes Forecast::sizes_for(const Settings& settings) const {
  StepSizes sizes = step_sizes(settings, data_);
  sizes.seq_len = std::max(sizes.seq_len, longest_held_out_);
  return sizes;
}

PlanRequest Forecast::request_for(size_t ranks, const RankEnvironment& host) const {
  const HostSurvey survey = share_hosts(std::vector(ranks, host));
  std::vector<RankLimits> limits = pipeline_limits(survey.ranks, Mesh(ranks, settings_.replicas));
  if (const size_t bytes = engine_bytes(model_->head().engine()); bytes > 0) {
    for (RankLimits& rank : limits) rank.least_base_bytes = resident_bytes() + bytes;
  }
  return {sizes_for(settings_), limits, plan_choices(settings_)};
}

std::optional<Deployment> Forecast::deploy_on(const Cluster& cluster) const {
  return recommend(*model_, cluster, plan_choices(settings_), [&](size_t replicas) {
    Settings settings = settings_;
    // A count that the user gave, or one beyond the batch, comes back changed and is passed over.
    if (!settings.given.contains("replicas")) {
      settings.replicas = std::min(replicas, step_sizes(settings, data_).batch_size);
    }
    return sizes_for(settings);
  });
}

}  // namespace stagecoach
