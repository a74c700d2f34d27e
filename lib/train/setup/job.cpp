#include "train/setup/job.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "plan/advice.h"
#include "schedules/csv.h"
#include "train/report/trace.h"
#include "train/setup/agreement.h"

namespace stagecoach {
namespace {

ModelSource find_model(World& world, const Console& console, const Settings& settings) {
  // Rank 0 goes first, so that it does the downloading and shows the progress.
  constexpr Purpose kPurpose{"the model's files"};
  if (!world.is_root()) barrier(world, kPurpose);
  ModelSource source = ModelSource::find(settings.model, settings.from_scratch ? HubFiles::kTokenizer : HubFiles::kAll,
                                         console.notes(), folder_rules(settings));
  if (world.is_root()) barrier(world, kPurpose);
  if (const auto lora = model_options(settings, source, 1, true).lora; lora && !settings.lora_init.empty()) {
    source.adapter = WeightFiles::of_adapter(settings.lora_init, *lora, folder_rules(settings));
    if (const auto warning = AdapterConfig(settings.lora_init).warning()) source.warnings.push_back(*warning);
  }
  console.warn_of(source.warnings);
  require_same(world, "the model " + settings.model, std::to_string(source.fingerprint()));
  return source;
}

SharedData open_shared(World& world, const DataOptions& options, size_t threads) {
  SharedData data;
  if (options.files.empty()) return data;
  if (world.is_root()) {
    data.dataset = open_dataset(options, Threads(threads));
    data.samples = data.dataset->summary().samples;
    data.shape = DataShape::of(data.dataset->summary(), options.seq_len);
    trim_heap();
  }
  broadcast(world, data.samples, {"the size of the data"});
  broadcast(world, data.shape, {"the size of the data"});
  require_same_data(world, options.files, options.flag);
  return data;
}

/// Tells the planner of ranks that already hold more than it assumes, or will as their records grow.
void add_measured_base(World& world, Job& job) {
  constexpr size_t kGrowthBytes = 3 * kMiB;
  const Settings& settings = job.settings;
  const size_t steps =
      settings.steps.value_or(settings.epochs.value_or(1) * ceil_div(job.data.samples, job.request.shape.batch_size));
  const size_t records =
      (world.is_root() ? steps * sizeof(StepRecord) : 0) + (settings.trace.empty() ? 0 : kMostTraceBytes);
  const std::vector<size_t> mine{resident_bytes() + kGrowthBytes + records +
                                 engine_bytes(job.sites.ranks[world.rank()].engine)};
  const auto all = exchange_lists(world, mine, {"the memory in use"});
  for (size_t rank = 0; rank < all.size(); ++rank) {
    size_t& base = job.request.ranks[rank % job.pipeline_ranks()].least_base_bytes;
    base = std::max(base, all[rank].front());
  }
  const size_t budget = job.sites.ranks[world.rank()].budget_bytes;
  if (const size_t peak = peak_resident_bytes(); peak > budget && make_plan(*job.model, job.request).fits()) {
    throw InputError(
        "reading the tokenizer and the data took {} on rank {}, but its --memory-budget is {}. Raise it, or "
        "train on a file from `stagecoach tokenize --out`.",
        format_bytes(peak), world.rank(), format_bytes(budget));
  }
}

}  // namespace

std::vector<RankLimits> pipeline_limits(const std::vector<Site>& sites, size_t replicas) {
  if (sites.size() % replicas != 0) {
    throw InputError("--replicas {} does not divide the {}. Start a multiple of {} (mpirun -n).", replicas,
                     plural(sites.size(), "rank"), replicas);
  }
  std::vector<RankLimits> limits(sites.size() / replicas, {SIZE_MAX, SIZE_MAX});
  for (size_t rank = 0; rank < sites.size(); ++rank) {
    RankLimits& least = limits[rank % limits.size()];
    least = {std::min(least.budget_bytes, sites[rank].budget_bytes), std::min(least.threads, sites[rank].threads), 0,
             least.has_amx || sites[rank].engine == Engine::kOneDnn};
  }
  return limits;
}

Job::Job(World& world, const Console& console, Settings given, Kind kind)
    : settings(std::move(given)), sites(survey_hosts(world, settings)) {
  if (sites.ranks[world.rank()].unbind) unbind_threads(sites.ranks[world.rank()].threads);
  request.ranks = pipeline_limits(sites.ranks, settings.replicas);
  request.choices = plan_choices(settings);
  source = find_model(world, console, settings);

  bool examples = world.is_root() && holds_examples(settings.data);
  broadcast(world, examples, {"the kind of data"});
  seq_len = sequence_length(settings, source, examples);
  model = std::make_unique<Model>(source.spec,
                                  model_options(settings, source, seq_len, kind == Kind::kTraining, sites.precision));
  source.check(*model);

  DataOptions options = data_options(settings, source, seq_len);
  options.keep_short_tail = kind == Kind::kEvaluation;
  data = open_shared(world, options, sites.ranks[0].threads);
  options.files = settings.val_data;
  options.keep_short_tail = true;
  options.flag = "--val-data";
  validation = open_shared(world, options, sites.ranks[0].threads);

  request.shape = step_shape(settings, data.shape);
  request.shape.seq_len = std::max(request.shape.seq_len, validation.shape.longest);
  add_measured_base(world, *this);
  plan = make_plan(*model, request);
  if (!plan.fits() && world.is_root()) throw InputError("{}", explain_misfit(*model, request, plan));

  std::string outline = to_csv(plan.schedule);
  for (const Range stage : plan.layout.stages) outline += fmt::format(" {}", stage.end);
  require_same(world, "the schedule " + settings.choices.schedule, outline);
  barrier(world, {"the end of the checks"});
}

}  // namespace stagecoach
