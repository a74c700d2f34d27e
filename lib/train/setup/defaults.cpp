#include "train/setup/defaults.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "schedules/csv.h"
#include "schedules/generators.h"

namespace stagecoach {
namespace {

constexpr size_t kDefaultBatchSize = 16;
constexpr size_t kDefaultTextLength = 256;
constexpr size_t kDefaultExampleLength = 1024;
constexpr size_t kMostScheduleFileBytes = 256 * kMiB;

double default_peak(const Settings& settings, const ModelSource& source) {
  if (settings.lora_rank) return 2e-4;
  if (source.weights) return 2e-5;
  // Wider models want smaller steps.
  const size_t width = source.spec.width;
  return width <= 512 ? 1e-3 : width <= 1024 ? 6e-4 : 3e-4;
}

}  // namespace

DataProfile DataProfile::of(const DataSummary& summary, size_t seq_len) {
  if (!summary.examples) return of_text(seq_len);
  return {summary.longest_sample, ceil_div(summary.tokens, summary.samples), ratio(summary.targets, summary.tokens),
          summary.preferences};
}

FolderRules folder_rules(const Settings& settings) {
  FolderRules rules{settings.first_format == 1, settings.model_commit, settings.data, settings.ignored};
  rules.random_without_weights = settings.first_format < 3;
  rules.checks_bases = settings.first_format >= 3;
  rules.data.insert(rules.data.end(), settings.val_data.begin(), settings.val_data.end());
  return rules;
}

size_t sequence_length(const Settings& settings, const ModelSource& source, bool examples) {
  // Release 0.1.0 stayed inside any window.
  const size_t window =
      settings.first_format == 1 ? source.spec.default_block.sliding_window.value_or(SIZE_MAX) : SIZE_MAX;
  const size_t length = settings.seq_len.value_or(
      std::min({examples ? kDefaultExampleLength : kDefaultTextLength, source.most_positions(), window}));
  source.require_positions(length, fmt::format("--seq-len {}", length));
  return length;
}

StepSizes step_sizes(const Settings& settings, DataProfile data) {
  size_t batch = settings.batch_size.value_or(std::max(kDefaultBatchSize, settings.microbatch_size.value_or(1)));
  if (!settings.batch_size && settings.dynamic_batching == DynamicBatching::kGlobal) {
    batch = std::min(std::max(batch, settings.min_batch_size.value_or(1)), settings.max_batch_size.value_or(SIZE_MAX));
  }
  if (settings.replicas > batch) {
    throw InputError("--replicas {} is more than the {} sequences of a batch. Use at most {}, or raise --batch-size.",
                     settings.replicas, batch, batch);
  }
  // Products are efficient from about 256 tokens and a little more so at 512, but a pipeline needs several
  // microbatches to stay busy.
  const size_t share = ceil_div(batch, settings.replicas);
  size_t usual =
      std::max({size_t{1}, std::min(256 / data.typical, share / 4), std::min(512 / data.typical, share / 8)});
  if (settings.dynamic_batching == DynamicBatching::kMicro) {
    usual = std::min(std::max(usual, settings.min_batch_size.value_or(1)), settings.max_batch_size.value_or(SIZE_MAX));
  }
  return {batch, std::min(settings.microbatch_size.value_or(usual), batch), data.longest, settings.replicas,
          data.target_share};
}

ModelOptions model_options(const Settings& settings, const ModelSource& source, size_t positions, bool training,
                           Precision precision) {
  ModelOptions options{.positions = positions,
                       .training = training,
                       .frozen_dtype = source.frozen_dtype(),
                       .precision = precision,
                       .base_bits = settings.base_bits,

                       .router_loss = settings.router_loss};
  if (settings.router_loss > 0 && source.spec.mixture_blocks == 0) {
    throw InputError("--router-loss balances a mixture's experts, but {} has none.", source.name);
  }
  if (const std::optional<size_t> rank = settings.lora_rank) {
    options.lora = {*rank, settings.lora_alpha.value_or(2 * static_cast<double>(*rank)), settings.lora_targets,
                    settings.token_ids};
  }
  return options;
}

LearningRate learning_rate(const Settings& settings, const ModelSource& source, bool preferences) {
  // A pair's margin sums over a whole answer, so it moves far in a step.
  const double peak = settings.learning_rate.value_or(default_peak(settings, source) / (preferences ? 20 : 1));
  const double least = settings.min_learning_rate.value_or(peak / 10);
  if (least > peak) throw InputError("--min-lr {} is above the learning rate, {}. Use {} or less.", least, peak, peak);
  return {peak, least, settings.warmup_steps, settings.decay};
}

DataOptions data_options(const Settings& settings, const ModelSource& source, size_t seq_len) {
  DataOptions options{settings.data, source.folder,        source.spec.vocab_size,
                      seq_len,       settings.token_dtype, settings.chat_template};
  options.listed_tokens = settings.first_format > 1;
  options.reading = settings.reading;
  return options;
}

void limit_records(Reading& reading, size_t budget_bytes) {
  const size_t most = (budget_bytes - std::min(budget_bytes, resident_bytes())) / 16;
  if (most >= reading.most_record_bytes) return;
  reading.most_record_bytes = std::max(most, 64 * kKiB);
  reading.too_large_remedy = "Raise --memory-budget, or shorten it";
}

std::optional<Schedule> read_schedule_file(const std::string& name) {
  const std::vector<std::string> names = schedule_names();
  if (name == "auto" || std::ranges::count(names, name) > 0) return std::nullopt;
  if (std::error_code ignored; extension_of(name) != ".csv" && !fs::exists(name, ignored)) {
    throw InputError("--schedule {} is not known. Use {}, auto, or a .csv file.", name, join(names, ", "));
  }
  return parse_csv(read_text(name, kMostScheduleFileBytes), name);
}

PlanChoices plan_choices(const Settings& settings) {
  PlanChoices choices = settings.choices;
  choices.schedule_file = read_schedule_file(choices.schedule);
  choices.optimizer = settings.optimizer.rule;
  return choices;
}

}  // namespace stagecoach
