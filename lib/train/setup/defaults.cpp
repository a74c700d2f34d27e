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

double default_peak(const ModelSource& source, bool lora) {
  if (lora) return 2e-4;
  if (source.weights) return 2e-5;
  // Wider models want smaller steps.
  const size_t width = source.spec.width;
  return width <= 512 ? 1e-3 : width <= 1024 ? 6e-4 : 3e-4;
}

}  // namespace

DataOptions resolve_data(DataOptions data, const ModelSource& source, const Task& task) {
  if (data.seq_len == 0) data.seq_len = std::min(task.defaults().seq_len, source.most_positions());
  source.require_positions(data.seq_len, fmt::format("--seq-len {}", data.seq_len));
  return with_model(std::move(data), source);
}

StepSizes step_sizes(const SizeSettings& sizes, DataProfile data) {
  size_t batch = sizes.batch_size.value_or(std::max(kDefaultBatchSize, sizes.microbatch_size.value_or(1)));
  if (!sizes.batch_size && sizes.dynamic == DynamicBatching::kGlobal) {
    batch = std::min(std::max(batch, sizes.least.value_or(1)), sizes.most.value_or(SIZE_MAX));
  }
  if (sizes.replicas > batch) {
    throw InputError("--replicas {} is more than the {} sequences of a batch. Use at most {}, or raise --batch-size.",
                     sizes.replicas, batch, batch);
  }
  // Products are efficient from about 256 tokens and a little more so at 512, but a pipeline needs several
  // microbatches to stay busy.
  const size_t share = ceil_div(batch, sizes.replicas);
  size_t usual =
      std::max({size_t{1}, std::min(256 / data.typical, share / 4), std::min(512 / data.typical, share / 8)});
  if (sizes.dynamic == DynamicBatching::kMicro) {
    usual = std::min(std::max(usual, sizes.least.value_or(1)), sizes.most.value_or(SIZE_MAX));
  }
  return {batch, std::min(sizes.microbatch_size.value_or(usual), batch), data.longest, sizes.replicas,
          data.target_share};
}

LearningRate learning_rate(const RateSettings& rate, const ModelSource& source, bool lora, const Task& task) {
  const double peak = rate.peak.value_or(default_peak(source, lora) / task.defaults().rate_divisor);
  const double least = rate.least.value_or(peak / 10);
  if (least > peak) throw InputError("--min-lr {} is above the learning rate, {}. Use {} or less.", least, peak, peak);
  return {peak, least, rate.warmup_steps, rate.decay};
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
