#include "train/reporting/start_text.h"

#include "base/machine.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/version.h"
#include "data/preview.h"
#include "kernels/cpu.h"
#include "model/architectures/unused_keys.h"
#include "plan/advice.h"
#include "plan/host_split.h"
#include "report/plan_text.h"
#include "schedules/generators.h"
#include "tasks/table.h"
#include "train/setup/piece_choice.h"

namespace stagecoach {
namespace {

std::string describe_rate(const LearningRate& rate) {
  const std::string warmup = rate.warmup_steps > 0 ? ", after " + plural(rate.warmup_steps, "warm-up step") : "";
  if (rate.decay == Decay::kConstant) return fmt::format("{:g}, constant{}", rate.peak, warmup);
  return fmt::format("{:g}, {} down to {:g}{}", rate.peak, to_string(rate.decay), rate.least, warmup);
}

std::string describe_saving(const Settings& settings, const Model& model) {
  if (settings.save.out.empty()) return "nothing is saved, under --no-save";
  const std::string interval =
      settings.save.every ? plural(*settings.save.every, "step") : "minute, or as 2% of the time allows";
  const std::string snapshot =
      format_bytes(float_bytes(1, model.trained_parameters()) + model.sum_over_parameters([&](const Parameter& one) {
        return settings.optimizer.rule->state_bytes(one);
      }));
  return fmt::format("{} ({}) at the end, {}", (settings.save.out / "model").string(),
                     format_bytes(model.own_parameters() * size_of(settings.save.model_dtype())),
                     settings.save.snapshots() ? fmt::format("with a snapshot ({}) every {}", snapshot, interval)
                                               : "without snapshots");
}

std::string replaced_dropout(const Job& job) {
  std::vector<std::string> rates = dropout_rates(Config(job.source().config_text, job.source().config_origin));
  if (job.source().adapter) {
    std::ranges::move(dropout_rates(AdapterConfig(job.settings().model.lora_init).config()), std::back_inserter(rates));
  }
  return join(rates, ", ");
}

std::string describe_head(const ModelSource& source) {
  const size_t outputs = source.spec.sequence_head.value_or(SequenceHeadSpec()).outputs(source.spec.width);
  if (source.spec.embeds()) return fmt::format("embeddings of {} numbers", outputs);
  if (!source.fresh_head) return fmt::format("the model's own, with {}", plural(outputs, "output"));
  return fmt::format("a new one, with {}{}", plural(outputs, "output"),
                     source.own_labels.names.empty() ? "" : ", since the model's own has other labels");
}

std::string describe_precision(const Job& job) {
  const Engines& engines = job.survey().engines;
  const std::string floats =
      engines.floats == Engine::kFloats ? "f32" : fmt::format("bf16 ({})", to_string(engines.floats));
  if (engines.integers) {
    return fmt::format("int8 products ({}) in the linear layers, and {} in attention and the logits",
                       to_string(*engines.integers), floats);
  }
  const std::string advice = advice_on_int8(job.model(), job.request(), job.plan(), job.survey().int8);
  return (engines.floats == Engine::kFloats
              ? floats
              : fmt::format("bf16 products ({}), with float32 weights and sums", to_string(engines.floats))) +
         (advice.empty() ? "" : "; " + advice);
}

std::string describe_timings(const Job& job) {
  const PlanRequest& request = job.request();
  const auto [fastest, slowest] = std::ranges::minmax_element(request.ranks, {}, &RankLimits::mean_pace);
  const double share = fastest->mean_pace() / slowest->mean_pace();
  return fmt::format(
      "{}links of {:.3g} Gbit/s; a step should take {}",
      share < 1 ? fmt::format("the cores of rank {} have {:.0f}% of the speed of rank {}'s; ",
                              slowest - request.ranks.begin(), 100 * share, fastest - request.ranks.begin())
                : "",
      8 * typical_core_gflops() / request.operations_per_byte, format_duration(job.planned_step_seconds()));
}

/// A script may well give these to every run, so they are not refused.
void warn_of_idle_options(const Console& console, const Job& job, size_t steps) {
  const Settings& settings = job.settings();
  const auto needs = [&](const std::string& name, bool present, std::string_view other) {
    if (!present && settings.given.contains(name)) {
      console.warn(fmt::format("--{} does nothing without {}.", name, other));
    }
  };
  const bool dynamic = settings.sizes.dynamic != DynamicBatching::kOff;
  const std::string& schedule = settings.choices.schedule;
  needs("min-lr", job.rate().decay != Decay::kConstant, "--lr-schedule cosine or linear");
  needs("min-batch-size", dynamic, "--dynamic-batching micro or global");
  needs("max-batch-size", dynamic, "--dynamic-batching micro or global");
  needs("chunks", schedule == "auto" || (!job.request().choices.schedule_file && has_chunks(schedule)),
        "--schedule interleaved or breadth-first");
  needs("save-dtype", !settings.save.no_save, "a model to save");

  needs("train-tokens", settings.model.lora_rank.has_value(), "--lora-rank");
  needs("keep", settings.save.snapshots(), "snapshots");
  if (const auto reason = objection_to_pieces(settings, job.data().profile);
      reason && settings.sizes.piece_tokens > 0) {
    console.warn(fmt::format("--piece-tokens does nothing here, since {}.", *reason));
  }
  if (settings.sizes.head_slices > 1 && !settings.model.token_ids.empty()) {
    console.warn("--head-slices does nothing while LoRA trains some tokens' rows of the head.");
  }
  console.warn_of(idle_task_options(job.task(), settings.given));
  if (job.rate().warmup_steps > steps) {
    console.warn(fmt::format("--warmup-steps {} is more than the run's {}, so the rate never reaches --lr.",
                             job.rate().warmup_steps, plural(steps, "step")));
  }
}

/// Only for a job on one host that has no trouble with its cores, and is long enough to be worth starting again.
void warn_of_slow_split(const Console& console, const Job& job, size_t steps) {
  constexpr double kShortRunSeconds = 120;
  const double seconds = static_cast<double>(steps) * job.plan().operations / (typical_core_gflops() * 1e9);
  if (seconds < kShortRunSeconds || !job.survey().warnings.empty() || job.survey().spans_hosts()) return;
  if (const auto warning = split_warning(job.model(), job.request(), job.settings().hosts.memory_budget)) {
    console.warn(*warning);
  }
}

}  // namespace

void announce(const Console& console, const Job& job, const TrainingLength& length) {
  const Settings& settings = job.settings();
  const Dataset& data = *job.data().dataset;
  const size_t steps = length.total_steps({}, job.request().sizes.batch_size);
  console.say("Stagecoach {} on {} (OpenBLAS {}, {})", version(), cpu_name(), blas_kernel_name(), simd_name());
  console.say("{}", describe_plan(job.source(), job.model(), job.request(), job.plan(), sample_kind(data.summary())));
  if (!job.survey().placement.empty()) console.say("Placement    {}", job.survey().placement);
  if (job.timed()) console.say("Timed        {}", describe_timings(job));
  console.say("Data         {}", describe_data(data.summary(), job.seq_len()));
  if (const std::string mixture = describe_mixture(data.summary()); !mixture.empty()) {
    console.say("Mixture      {}", mixture);
  }
  if (job.validation().dataset) {
    console.say("Validation   {}", describe_data(job.validation().dataset->summary(), job.seq_len()));
  }
  const std::optional<size_t> epochs = settings.length.epochs;
  console.say("Training     {}{} from {} weights; learning rate {}", plural(steps, "step"),
              epochs ? " (" + plural(*epochs, "epoch") + ")" : "", job.source().weights ? "the model's" : "random",
              describe_rate(length.rate()));
  if (const std::string objective = job.task().describe_objective(); !objective.empty()) {
    console.say("Objective    {}", objective);
  }
  if (const std::string rates = replaced_dropout(job); !rates.empty() && !settings.given.contains("dropout")) {
    console.say("Dropout      none, in place of the files' {}; --dropout sets a rate", rates);
  }
  if (data.summary().examples && job.task().use() == ModelUse::kGenerate && settings.sizes.share_prefixes &&
      !settings.shares_prefixes()) {
    console.say("Prefixes     not shared, since --dropout gives each example a mask of its own");
  }
  if (job.source().spec.mixture_blocks > 0 && !settings.given.contains("router-loss")) {
    console.say("Router loss  none, whatever the config's router_aux_loss_coef; --router-loss sets its weight");
  }
  if (job.source().spec.sequence_head) console.say("Head         {}", describe_head(job.source()));
  console.say("Precision    {}", describe_precision(job));
  console.say("Output       {}", describe_saving(settings, job.model()));
  if (const std::string advice = job.task().advice(data.summary()); !advice.empty()) {
    console.say("Advice       {}", advice);
  }
  if (data.summary().examples && settings.preview > 0) {
    console.say("\n{}", preview(data, settings.data.reading.dialect->load_tokenizer(settings.data), settings.preview));
    trim_heap();
  }
  note_framing(console, settings.data);
  warn_of_idle_options(console, job, steps);
  if (settings.model.lora_rank && !job.source().weights) {
    console.warn(fmt::format(
        "LoRA is adapting random weights, which stay frozen: {}. Name a model with weights, or leave out --lora-rank.",
        settings.model.from_scratch ? "--from-scratch was given" : settings.model.name + " has no weights"));
  }
  console.warn_of(job.survey().warnings);
  if (job.survey().precision_warning) console.warn(*job.survey().precision_warning);
  if (const auto warning = imbalance_warning(job.request(), job.plan())) console.warn(*warning);
  warn_of_slow_split(console, job, steps);
  if (!job.request().sizes.feeds_all_replicas()) {
    console.warn("there are fewer microbatches than replicas, so some replicas idle. Lower --microbatch-size.");
  }
  console.say("");
}

}  // namespace stagecoach
