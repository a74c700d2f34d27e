#include "infer/scoring.h"

namespace stagecoach {

Evaluation evaluate(World& world, Worker& worker, Task& task, const SharedData& data, const StepSizes& sizes) {
  BatchLoader loader(world, data);
  double sum = 0;
  size_t terms = 0;
  size_t targets = 0;
  for (size_t position = 0; position < data.samples;) {
    const Batch& batch = loader.batch_at(position, sizes, worker);
    if (position + batch.samples() < data.samples) loader.read_ahead(position + batch.samples(), sizes);
    const Objective& objective = task.objective(world, data, batch);
    sum += worker.evaluate(batch, objective);
    terms += objective.terms(batch.sequences(), batch.targets());
    targets += batch.targets();
    position += batch.samples();
  }
  return {ratio(sum, terms), targets};
}

}  // namespace stagecoach
