#include "train/setup/job.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "plan/advice.h"
#include "report/trace.h"
#include "schedules/csv.h"
#include "text/builtin_templates.h"
#include "train/saving/recipe.h"
#include "train/setup/agreement.h"
#include "train/setup/shared_model.h"
#include "train/setup/token_choice.h"

namespace stagecoach {
namespace {

/// Release 0.1.0 took a model's template for the built-in one that it resembled, and did not record which.
/// This is the one that gives the run's tokens; empty for the model's own.
std::string first_release_template(DataOptions options, const std::string& saved_data, const Threads& threads) {
  std::vector<std::string> names = chat_template_names();
  names.insert(names.begin(), "");
  for (const std::string& name : names) {
    options.chat_template = name;
    try {
      const std::unique_ptr<Dataset> data = open_dataset(options, threads);
      if (data->summary().chat_template.empty() || recipe_hash(data->fingerprint()) == saved_data) return name;
    } catch (const InputError&) {
      continue;  // If none serves, the fault is met again.
    }
  }
  return "";
}

}  // namespace

Job::Job(World& world, const Console& console, Settings given, Kind kind)
    : settings_(std::move(given)), survey_(survey_hosts(world, settings_.hosts)) {
  request_.ranks = pipeline_limits(survey_.ranks, Mesh(world.size(), settings_.replicas));
  request_.choices = plan_choices(settings_);
  if (!settings_.lora_init.empty()) settings_.token_ids = AdapterConfig(settings_.lora_init).tokens_of();
  source_ = find_model(world, console, settings_);

  bool examples = world.is_root() && holds_examples(settings_.data, settings_.reading);
  broadcast(world, examples, {"the kind of data"});
  seq_len_ = sequence_length(settings_, source_, examples);
  describe_model(kind);
  open_data(world, examples, kind);
  for (const Dataset* dataset : {data_.dataset.get(), validation_.dataset.get()}) {
    if (dataset) console.warn_of(dataset->summary().warnings);
  }
  if (settings_.lora_rank) {
    if (data_.dataset) settings_.token_ids = choose_trained_tokens(console, settings_, source_, *data_.dataset);
    trim_heap();
    broadcast_list(world, settings_.token_ids, {"the tokens to train"});
    if (!settings_.token_ids.empty()) describe_model(kind);
  }
  request_.sizes = step_sizes(settings_, data_.profile);
  request_.sizes.seq_len = std::max(request_.sizes.seq_len, validation_.profile.longest);
  add_measured_base(world);
  plan_ = make_plan(*model_, request_);
  if (!plan_.fits() && world.is_root()) throw InputError("{}", explain_misfit(*model_, request_, plan_));

  std::string outline = to_csv(plan_.schedule);
  for (const Range stage : plan_.layout.stages) outline += fmt::format(" {}", stage.end);
  require_same(world, "the schedule " + settings_.choices.schedule, outline);
  require_same_weights(world, source_, *model_, plan_.layout.layers_on(request_.mesh().position_of(world.rank())));
  barrier(world, {"the end of the checks"});
}

void Job::describe_model(Kind kind) {
  model_ = std::make_unique<Model>(
      source_.spec, model_options(settings_, source_, seq_len_, kind == Kind::kTraining, survey_.precision));
  source_.check(*model_);
}

void Job::open_data(World& world, bool examples, Kind kind) {
  DataOptions options = data_options(settings_, source_, seq_len_);
  options.keep_short_tail = kind == Kind::kEvaluation;
  if (world.is_root() && examples && options.reading.as_first_release && options.chat_template.empty()) {
    options.chat_template = first_release_template(options, settings_.saved_data, Threads(survey_.ranks[0].threads));
  }
  data_ = open_shared(world, options, survey_.ranks[0].threads);
  options.files = settings_.val_data;
  options.keep_short_tail = true;
  options.flag = "--val-data";
  validation_ = open_shared(world, options, survey_.ranks[0].threads);
  if (settings_.val_split) validation_ = hold_out(world, data_, *settings_.val_split, options, settings_.seed);
  if (kind == Kind::kEvaluation && data_.profile.preferences) {
    throw InputError(
        "--data holds preferences, whose loss needs a training run's reference. To measure the better answers, "
        "give --columns completion=chosen or --columns messages=chosen.");
  }
  if (validation_.samples > 0 && validation_.profile.preferences != data_.profile.preferences) {
    throw InputError(
        "only one of --data and --val-data holds preferences, so their losses would not compare. Give both one kind.");
  }
}

void Job::add_measured_base(World& world) {
  constexpr size_t kGrowthBytes = 3 * kMiB;
  const size_t steps =
      settings_.steps.value_or(settings_.epochs.value_or(1) * ceil_div(data_.samples, request_.sizes.batch_size));
  const size_t references = data_.profile.preferences ? (data_.samples + validation_.samples) * sizeof(double) : 0;
  const size_t records =
      (world.is_root() ? steps * sizeof(StepRecord) + references : 0) + (settings_.trace.empty() ? 0 : kMostTraceBytes);
  const std::vector<size_t> mine{resident_bytes() + kGrowthBytes + records +
                                 engine_bytes(survey_.ranks[world.rank()].engine)};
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
