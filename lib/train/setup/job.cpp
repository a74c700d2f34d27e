#include "train/setup/job.h"

#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "cluster/agreement.h"
#include "comm/collectives.h"
#include "data/mixture.h"
#include "data/split.h"
#include "plan/advice.h"
#include "report/report_files.h"
#include "report/trace.h"
#include "runtime/shared_model.h"
#include "runtime/token_choice.h"
#include "schedules/csv.h"
#include "tasks/table.h"
#include "train/setup/defaults.h"
#include "train/setup/piece_choice.h"
#include "train/setup/step_survey.h"
#include "train/setup/timing.h"

namespace stagecoach {

Job::Job(World& world, const Console& console, Settings given, Kind kind)
    : settings_(std::move(given)), survey_(survey_hosts(world, settings_.hosts)) {
  request_.ranks = pipeline_limits(survey_.ranks, Mesh(world.size(), settings_.sizes.replicas));
  request_.spans_hosts = survey_.spans_hosts();
  request_.choices = plan_choices(settings_.choices, settings_.optimizer);
  settings_.model.find_starting_adapter(console.notes());
  settings_.data.find_files(kind == Kind::kTraining ? WantedSplit::kTraining : WantedSplit::kTest);
  source_ = find_model(world, console, settings_.model);

  settings_.data =
      kind == Kind::kTraining ? training_data(settings_.data, source_) : with_model(settings_.data, source_);
  const auto find_kind = [&] {
    DataKind data_kind = world.is_root() ? kind_of(settings_.data) : DataKind::kText;
    broadcast(world, data_kind, {"the kind of data"});
    return data_kind;
  };
  task_ = choose_task(find_kind, settings_.given);
  task_->set_up({source_, settings_.data, settings_.sizes.head_slices, [&](const std::string& name) {
                   ModelSource other =
                       find_model(world, console, {.name = name, .rules = {.ignored = settings_.model.rules.ignored}});
                   if (world.is_root()) check_report_paths(settings_.reports, other);
                   return other;
                 }});
  fit_to_task(*task_, source_, settings_.data);
  // A model that is at fault is found before the data is read.
  positions_ = std::min(settings_.data.seq_len, kKiB);
  describe_model(kind);
  open_data(world, kind);
  const size_t needed = needed_positions(settings_.data, std::max(data_.profile.longest, validation_.profile.longest));
  if (std::exchange(positions_, needed) != needed || source_.spec.classifies()) describe_model(kind);
  if (kind == Kind::kTraining) apply_recipe(settings_, source_, *task_, data_.samples, data_.profile.answers);
  if (world.is_root()) require_comparable();
  for (const Dataset* dataset : {data_.dataset.get(), validation_.dataset.get()}) {
    if (dataset) console.warn_of(dataset->summary().warnings);
  }
  judge_validation(world, console);
  if (settings_.model.lora_rank) {
    if (data_.dataset) {
      settings_.model.token_ids =
          choose_trained_tokens(console, settings_.model, settings_.data, source_, *data_.dataset);
    }
    trim_heap();
    broadcast_list(world, settings_.model.token_ids, {"the tokens to train"});
    if (!settings_.model.token_ids.empty()) describe_model(kind);
  }
  request_.sizes =
      step_sizes(settings_.sizes, data_.profile, settings_.shares_prefixes(), tokens_for_experts(source_.spec));
  request_.sizes.seq_len = std::max(request_.sizes.seq_len, validation_.profile.longest);
  request_.sizes.sequences_per_sample = std::max(request_.sizes.sequences_per_sample, validation_.profile.examples);
  if (data_.dataset) {
    request_.sizes = survey_steps(request_.sizes, settings_, *model_, *data_.dataset, validation_.dataset.get());
  }
  request_.sizes = with_piece_rule(request_.sizes, settings_, *model_, data_.profile);
  request_.sizes.task_bytes_per_token = task_->bytes_per_token();
  broadcast(world, request_.sizes, {"the size of the data"});
  add_measured_base(world);
  plan_ = make_plan(*model_, request_);
  if (!plan_.fits() && world.is_root()) throw InputError("{}", explain_misfit(*model_, request_, plan_));
  if (kind == Kind::kTraining) plan_by_timings(world);

  std::string outline = to_csv(plan_.schedule);
  for (const Range stage : plan_.layout.stages) outline += fmt::format(" {}", stage.end);
  require_same(world, "the schedule " + settings_.choices.schedule, outline);
  require_same_weights(world, source_, *model_, plan_.layout.layers_on(request_.mesh().position_of(world.rank())));
  barrier(world, {"the end of the checks"});
}

void Job::plan_by_timings(World& world) {
  bool worth = is_worth_timing(request_, plan_, planned_steps(settings_, data_.samples));
  broadcast(world, worth, {"the end of the planning"});
  if (!worth) return;
  add_timings(world, *model_, plan_, request_);
  timed_ = true;
  plan_ = plan_again(*model_, request_, plan_);
}

double Job::planned_step_seconds() const {
  return step_seconds(*model_, request_, plan_, data_.profile.typical, typical_core_gflops());
}

void Job::describe_model(Kind kind) {
  model_ = std::make_unique<Model>(
      source_.spec, settings_.model.options(source_, {.positions = seq_len(),
                                                      .training = kind == Kind::kTraining,
                                                      .engines = survey_.engines,
                                                      .head_slices = head_slices(settings_.sizes, source_.spec)}));
  source_.check(*model_);
}

void Job::open_data(World& world, Kind kind) {
  const Threads threads(survey_.ranks[world.rank()].threads);
  const auto open = [&](const DataOptions& options) {
    SharedData data = share_dataset(world, world.is_root() ? task_->open(options, threads) : nullptr, options.seq_len);
    require_same(world, fmt::format("the number of {} files", options.flag), std::to_string(options.sources.size()));
    for (const DataSource& source : options.sources) require_same_data(world, options.files_of(source), options.flag);
    return data;
  };
  DataOptions options = settings_.data;
  if (world.is_root()) options = options.reading.dialect->settle(options, threads);
  options.keep_short_tail = options.scores_sources = kind == Kind::kEvaluation;
  data_ = open(options);
  if (source_.spec.classifies()) {
    fit_to_labels(share_labels(world, data_), source_, settings_.data);
    options.labels = settings_.data.labels;
  }

  const ValidationSettings& validation = settings_.validation;
  options = validation.options(options);
  if (!options.files.empty()) validation_ = open(options);
  if (validation.split) validation_ = hold_out(world, data_, *validation.split, options, settings_.seed);
  validation_.held_out = true;
  if (settings_.data_weights.empty()) return;
  data_ =
      share_dataset(world, world.is_root() ? mix_sources(std::move(data_.dataset), settings_.data_weights) : nullptr,
                    options.seq_len);
}

void Job::require_comparable() const {
  if (settings_.validation.files.empty() || task_->use() != ModelUse::kGenerate || !task_->asked_by().empty()) return;
  const DataOptions options = settings_.validation.options(settings_.data);
  const DataKind held_out = kind_of(options.files, options.reading);
  if (choose_task([&] { return held_out; }, settings_.given)->method() == task_->method()) return;
  throw InputError("--data holds {} and --val-data holds {}, so their losses would not compare. Give both one kind.",
                   to_string(kind_of(settings_.data)), to_string(held_out));
}

void Job::judge_validation(World& world, const Console& console) {
  ValidationSettings& settings = settings_.validation;
  if (validation_.samples == 0) return;
  const Dataset* held_out = validation_.dataset.get();
  if (const size_t shared = held_out && !settings.split ? count_shared_prompts(*held_out, *data_.dataset) : 0;
      shared > 0) {
    console.warn(fmt::format(
        "{} of the {} of --val-data have a prompt that is also in --data, so the validation loss flatters the model.",
        format_count(shared), plural(validation_.samples, sample_kind(held_out->summary()))));
  }

  bool enough = held_out && is_enough_to_choose_by(held_out->summary());
  broadcast(world, enough, {"the size of the data"});
  if (enough || settings.accepted || (!settings_.save.keep_best && !settings.patience)) return;
  const std::string problem = fmt::format(
      "{} has only {}, too few to choose by: it takes {}, or {} targets", settings.split ? "--val-split" : "--val-data",
      plural(validation_.samples, "sample"), kLeastSamplesToChooseBy, format_count(kLeastTargetsToChooseBy));
  // A file of its own is the user's choice, but a share does not show how few it makes.
  if (!settings.split) return console.warn(problem + ". Which step seems the best is partly chance.");
  console.warn(problem + ". --keep-best and --patience are not used, and the run keeps its last weights.");
  settings_.save.keep_best = false;
  settings.patience.reset();
}

void Job::add_measured_base(World& world) {
  constexpr size_t kGrowthBytes = 3 * kMiB;
  const size_t steps = planned_steps(settings_, data_.samples);
  const size_t of_task = task_->held_bytes(data_.sequences() + validation_.sequences(), steps);
  const size_t records = (world.is_root() ? steps * sizeof(StepRecord) + of_task : 0) +
                         (settings_.reports.trace.empty() ? 0 : kMostTraceBytes);
  const std::vector<size_t> mine{resident_bytes() + kGrowthBytes + records + survey_.engines.resident_bytes()};
  const auto all = exchange_lists(world, mine, {"the memory in use"});
  for (size_t rank = 0; rank < all.size(); ++rank) {
    size_t& base = request_.ranks[request_.mesh().position_of(rank)].least_base_bytes;
    base = std::max(base, all[rank].front());
  }
  const size_t budget = survey_.ranks[world.rank()].budget_bytes;
  if (const size_t peak = peak_resident_bytes(); peak > budget && make_plan(*model_, request_).fits()) {
    throw InputError(
        "reading the tokenizer and the data took {} on rank {}, but its --memory-budget is {}. Raise it, or "
        "train on a file from `stagecoach tokenize --out`.",
        format_bytes(peak), world.rank(), format_bytes(budget));
  }
}

}  // namespace stagecoach
