#include "infer/scoring.h"

#include "base/progress_bar.h"

namespace stagecoach {

std::optional<Evaluation> evaluate(World& world, Worker& worker, Task& task, const SharedData& data,
                                   const StepSizes& sizes, FunctionRef<bool()> stops) {
  constexpr double kQuietSeconds = 10;
  BatchLoader loader(world, data);
  ProgressBar progress(Console(world.is_root()), "samples scored", 0, data.samples, kQuietSeconds);
  Evaluation sums{.use = task.use()};
  const DataSummary* apart =
      data.dataset && data.dataset->summary().scores_sources ? &data.dataset->summary() : nullptr;
  Metrics of_sources;
  Evaluation at_source_start;
  task.begin_pass(data);
  for (size_t position = 0; position < data.samples;) {
    if (position > 0 && stops()) {
      task.end_pass(worker.workspace());
      return std::nullopt;
    }
    const Batch& batch = loader.batch_at(position, sizes, worker);
    if (position + batch.samples() < data.samples) loader.read_ahead(position + batch.samples(), sizes);
    const LossSum loss = task.measure({world, worker, data, sizes, batch});
    sums.loss += loss.sum;
    sums.terms += loss.terms;
    const Metrics metrics = task.metrics(world);
    for (size_t index = 0; index < metrics.size(); ++index) {
      if (position == 0) sums.metrics.push_back({metrics[index].name});
      sums.metrics[index].value += metrics[index].value * static_cast<double>(batch.samples());
    }
    progress.reach(position += batch.samples());
    if (const SourceSamples* source = apart ? &apart->source_of(position - 1) : nullptr;
        source && source->samples.end == position) {
      of_sources.push_back(
          Metric::loss_of(source->name, ratio(sums.loss - at_source_start.loss, sums.terms - at_source_start.terms)));
      at_source_start = sums;
    }
  }
  sums.loss = ratio(sums.loss, sums.terms);
  for (Metric& metric : sums.metrics) metric.value = ratio(metric.value, data.samples);
  PassScores whole = task.end_pass(worker.workspace());
  std::ranges::move(whole.metrics, std::back_inserter(sums.metrics));
  std::ranges::move(of_sources, std::back_inserter(sums.metrics));
  sums.answers = std::move(whole.answers);
  return sums;
}

}  // namespace stagecoach
