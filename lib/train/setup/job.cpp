#include "train/setup/job.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "cluster/agreement.h"
#include "comm/collectives.h"
#include "plan/advice.h"
#include "report/trace.h"
#include "runtime/shared_model.h"
#include "runtime/token_choice.h"
#include "schedules/csv.h"
#include "tasks/table.h"
#include "train/setup/defaults.h"

namespace stagecoach {

Job::Job(World& world, const Console& console, Settings given, Kind kind)
    : settings_(std::move(given)), survey_(survey_hosts(world, settings_.hosts)) {
  request_.ranks = pipeline_limits(survey_.ranks, Mesh(world.size(), settings_.sizes.replicas));
  request_.choices = plan_choices(settings_.choices, settings_.optimizer);
  if (!settings_.model.lora_init.empty()) {
    settings_.model.token_ids = AdapterConfig(settings_.model.lora_init).tokens_of();
  }
  source_ = find_model(world, console, settings_.model);

  DataKind data_kind = world.is_root() ? kind_of(settings_.data.files, settings_.data.reading) : DataKind::kText;
  broadcast(world, data_kind, {"the kind of data"});
  task_ = choose_task(data_kind, settings_.given);
  if (kind == Kind::kEvaluation) task_->require_evaluable();
  settings_.data = resolve_data(std::move(settings_.data), source_, *task_);
  rate_ = learning_rate(settings_.rate, source_, settings_.model.lora_rank.has_value(), *task_);
  describe_model(kind);

  open_data(world, kind);
  if (world.is_root()) require_comparable(data_kind);
  for (const Dataset* dataset : {data_.dataset.get(), validation_.dataset.get()}) {
    if (dataset) console.warn_of(dataset->summary().warnings);
  }
  if (settings_.model.lora_rank) {
    if (data_.dataset) {
      settings_.model.token_ids =
          choose_trained_tokens(console, settings_.model, settings_.data, source_, *data_.dataset);
    }
    trim_heap();
    broadcast_list(world, settings_.model.token_ids, {"the tokens to train"});
    if (!settings_.model.token_ids.empty()) describe_model(kind);
  }
  request_.sizes = step_sizes(settings_.sizes, data_.profile);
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
  model_ = std::make_unique<Model>(source_.spec, settings_.model.options(source_, {.positions = seq_len(),
                                                                                   .training = kind == Kind::kTraining,
                                                                                   .precision = survey_.precision,
                                                                                   .head = task_->head()}));
  source_.check(*model_);
}

void Job::open_data(World& world, Kind kind) {
  const Threads threads(survey_.ranks[world.rank()].threads);
  const auto open = [&](const DataOptions& options) {
    SharedData data = share_dataset(world, world.is_root() ? task_->open(options, threads) : nullptr, options.seq_len);
    require_same_data(world, options.files, options.flag);
    return data;
  };
  DataOptions options = settings_.data;
  if (world.is_root()) options = options.reading.dialect->settle(options, threads);
  options.keep_short_tail = kind == Kind::kEvaluation;
  data_ = open(options);

  const ValidationSettings& validation = settings_.validation;
  options.files = validation.files;
  options.keep_short_tail = true;
  options.flag = "--val-data";
  if (!options.files.empty()) validation_ = open(options);
  if (validation.split) validation_ = hold_out(world, data_, *validation.split, options, settings_.seed);
  validation_.held_out = true;
}

void Job::require_comparable(DataKind training) const {
  if (settings_.validation.files.empty()) return;
  const DataKind held_out = kind_of(settings_.validation.files, settings_.data.reading);
  if (choose_task(held_out, settings_.given)->method() == task_->method()) return;
  throw InputError("--data holds {} and --val-data holds {}, so their losses would not compare. Give both one kind.",
                   to_string(training), to_string(held_out));
}

void Job::add_measured_base(World& world) {
  constexpr size_t kGrowthBytes = 3 * kMiB;
  const size_t steps = settings_.length.steps.value_or(settings_.length.epochs.value_or(1) *
                                                       ceil_div(data_.samples, request_.sizes.batch_size));
  const size_t of_task = task_->held_bytes(data_.samples + validation_.samples, steps);
  const size_t records = (world.is_root() ? steps * sizeof(StepRecord) + of_task : 0) +
                         (settings_.reports.trace.empty() ? 0 : kMostTraceBytes);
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
