#include "train/evaluation.h"

#include "train/batch_loader.h"
#include "train/reporting/start_text.h"
#include "train/setup/agreement.h"
#include "train/setup/job.h"

namespace stagecoach {

Evaluation evaluate(World& world, Worker& worker, const SharedData& data, const StepSizes& sizes) {
  BatchLoader loader(world, data, false, 0);
  double sum = 0;
  size_t terms = 0;
  size_t targets = 0;
  for (size_t position = 0; position < data.samples;) {
    const Batch& batch = loader.batch_at(position, sizes, worker);
    if (position + batch.samples() < data.samples) loader.read_ahead(position + batch.samples(), sizes);
    sum += worker.evaluate(batch);
    terms += worker.terms();
    targets += batch.targets();
    position += batch.samples();
  }
  return {ratio(sum, terms), targets};
}

Evaluation evaluate_model(World& world, const Settings& settings) {
  const Console console(world.is_root());
  world.set_timeout(settings.hosts.timeout_seconds);
  require_same_options(world, settings);
  const Job job(world, console, settings, Job::Kind::kEvaluation);
  if (!job.source().weights) console.warn(settings.model + " has no weights, so random ones are evaluated.");
  if (job.survey().precision_warning) console.warn(*job.survey().precision_warning);
  if (job.data().dataset && job.data().dataset->summary().examples) {
    console.note(describe_data(job.data().dataset->summary(), job.seq_len()));
  }
  Worker worker(world, job.source(), job.model(), job.plan(), job.survey().ranks[world.rank()], settings);
  return evaluate(world, worker, job.data(), job.request().sizes);
}

}  // namespace stagecoach
