#include "train/setup/defaults.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "schedules/csv.h"
#include "schedules/generators.h"

namespace stagecoach {
namespace {

constexpr size_t kDefaultBatchSize = 16;
constexpr size_t kMostScheduleFileBytes = 256 * kMiB;

size_t batch_size_or(const SizeSettings& sizes, size_t usual) {
  if (sizes.batch_size) return *sizes.batch_size;
  const size_t batch = std::max(usual, sizes.microbatch_size.value_or(1));
  return sizes.dynamic == DynamicBatching::kGlobal
             ? std::min(std::max(batch, sizes.least.value_or(1)), sizes.most.value_or(SIZE_MAX))
             : batch;
}

}  // namespace

DataOptions training_data(DataOptions data, const ModelSource& source) {
  data.labels.may_replace = true;
  const bool of_text =
      !source.framing.task.empty() && !source.framing.answers_prompts() && !source.framing.reads_whole_texts();
  return with_model(std::move(data), source, of_text ? Framing() : source.framing);
}

void fit_to_task(const Task& task, ModelSource& source, DataOptions& data) {
  source.use_for(task.use());
  if (data.seq_len == 0) data.seq_len = std::min(task.default_seq_len(), source.usual_positions());
  source.require_positions(data.seq_len, fmt::format("--seq-len {}", data.seq_len));
  source.text_rules.longest = data.seq_len;
  data.text_rules = source.text_rules;
  data.labels.known = source.labels;
  if (task.use() != ModelUse::kClassify || data.labels.may_replace || !source.fresh_head) return;
  throw InputError("{} is no classifier yet. Train it on labelled texts first.", source.name);
}

void fit_to_labels(const LabelScheme& labels, ModelSource& source, DataOptions& data) {
  source.use_for(ModelUse::kClassify, labels);
  source.text_rules = data.text_rules;
  data.labels = {labels};
}

size_t head_slices(const SizeSettings& sizes, const ModelSpec& spec) {
  // A slice is then about as much work as half a block.
  constexpr size_t kSliceTokens = 4096;
  constexpr size_t kMostSlices = 32;
  return sizes.head_slices.value_or(std::min(ceil_div(spec.vocab_size, kSliceTokens), kMostSlices));
}

size_t needed_positions(const DataOptions& data, size_t longest) {
  return data.seq_len < data.most_positions ? data.seq_len : std::min(data.seq_len, longest);
}

void apply_recipe(Settings& settings, const ModelSource& source, const Task& task, size_t samples, AnswerKind answers) {
  constexpr size_t kStepsPerWarmupStep = 16;
  const bool pretrained = !settings.model.from_scratch && !source.weights_folder.empty();
  const TaskRecipe recipe =
      task.recipe({samples, answers, pretrained, settings.model.lora_rank.has_value(), source.spec.width});
  const size_t batch = batch_size_or(settings.sizes, recipe.batch_size);
  settings.sizes.batch_size = batch;
  if (!settings.length.steps && !settings.length.epochs) {
    const size_t enough = ceil_div(recipe.least_steps, std::max<size_t>(ceil_div(samples, batch), 1));
    settings.length.epochs = std::max(recipe.epochs, std::min(enough, recipe.most_epochs));
  }

  RateSettings& rate = settings.rate;
  rate.peak = rate.peak.value_or(recipe.rate);
  // Whoever names a curve chooses all of it.
  if (!rate.decay && pretrained) {
    rate = {rate.peak, rate.least.value_or(0), Decay::kLinear,
            rate.warmup_steps.value_or(planned_steps(settings, samples) / kStepsPerWarmupStep)};
  }
  if (const LearningRate curve = learning_rate(rate); curve.least > curve.peak) {
    throw InputError("--min-lr {0} is above the learning rate, {1}. Use {1} or less.", curve.least, curve.peak);
  }
}

size_t planned_steps(const Settings& settings, size_t samples) {
  return settings.length.steps.value_or(settings.length.epochs.value_or(1) *
                                        ceil_div(samples, batch_size_or(settings.sizes, kDefaultBatchSize)));
}

size_t tokens_for_experts(const ModelSpec& spec) {
  constexpr size_t kLeastBlockWeights = 32 * kMiB;
  constexpr size_t kRowsOfExpert = 128;
  const MixtureSpec& mixture = spec.mixture;
  if (3 * mixture.experts * mixture.width * spec.width < kLeastBlockWeights) return 0;
  return std::clamp<size_t>(kRowsOfExpert * mixture.experts / mixture.router.routing.chosen, 512, 2048);
}

StepSizes step_sizes(const SizeSettings& sizes, DataProfile data, bool shares_prefixes, size_t full_tokens) {
  const size_t batch = batch_size_or(sizes, kDefaultBatchSize);
  if (sizes.replicas > batch) {
    throw InputError("--replicas {} is more than the {} sequences of a batch. Use at most {}, or raise --batch-size.",
                     sizes.replicas, batch, batch);
  }
  // Products are efficient from about 256 tokens and a little more so at 512, but a pipeline needs several
  // microbatches to stay busy.
  const size_t share = ceil_div(batch, sizes.replicas);
  const size_t own = data.typical - (shares_prefixes ? data.examples * data.common_tokens : 0);
  size_t usual = std::max({size_t{1}, std::min(256 / own, share / 4), std::min(512 / own, share / 8)});
  // Texts to classify or embed are short, and their models small, so full products count for more than a full pipeline.
  constexpr size_t kWholeTextTokens = 1024;
  if (data.whole_texts) usual = ceil_div(share, ceil_div(share * own, kWholeTextTokens));
  if (full_tokens > 0) usual = ceil_div(share, ceil_div(share * own, full_tokens));
  if (sizes.dynamic == DynamicBatching::kMicro) {
    usual = std::min(std::max(usual, sizes.least.value_or(1)), sizes.most.value_or(SIZE_MAX));
  }
  StepSizes step{batch,
                 std::min(sizes.microbatch_size.value_or(usual), batch),
                 data.longest,
                 sizes.replicas,
                 data.target_share,
                 {},
                 {},
                 std::max<size_t>(data.examples, 1)};
  step.drawn = data.drawn;
  return step;
}

LearningRate learning_rate(const RateSettings& rate) {
  const double peak = rate.peak.value_or(0);
  return {peak, rate.least.value_or(peak / 10), rate.warmup_steps.value_or(0), rate.decay.value_or(Decay::kConstant)};
}

std::optional<Schedule> read_schedule_file(const std::string& name) {
  const std::vector<std::string> names = schedule_names();
  if (name == "auto" || std::ranges::count(names, name) > 0) return std::nullopt;
  if (std::error_code ignored; extension_of(name) != ".csv" && !fs::exists(name, ignored)) {
    throw InputError("--schedule {} is not known. Use {}, auto, or a .csv file.", name, join(names, ", "));
  }
  return parse_csv(read_text(name, kMostScheduleFileBytes), name);
}

PlanChoices plan_choices(PlanChoices choices, const OptimizerSettings& optimizer) {
  choices.schedule_file = read_schedule_file(choices.schedule);
  choices.optimizer = optimizer.rule;
  return choices;
}

}  // namespace stagecoach
