#include "train/evaluation.h"

#include "data/preview.h"
#include "train/setup/job.h"

namespace stagecoach {

Evaluation evaluate_model(World& world, const Settings& settings) {
  const Console console(world.is_root());
  const Job job(world, console, settings, Job::Kind::kEvaluation);
  if (!job.source().weights) console.warn(settings.model.name + " has no weights, so random ones are evaluated.");
  if (job.survey().precision_warning) console.warn(*job.survey().precision_warning);
  if (job.data().dataset && job.data().dataset->summary().examples) {
    note_framing(console, job.settings().data);
    console.note(describe_data(job.data().dataset->summary(), job.seq_len()));
  }
  Worker worker(world, job.source(), job.model(), job.plan(), job.survey().ranks[world.rank()], settings.worker());
  return evaluate(world, worker, job.task(), job.data(), job.request().sizes, [] { return false; })
      .value_or(Evaluation());
}

}  // namespace stagecoach
