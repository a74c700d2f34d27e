#include "runtime/shared_data.h"

#include "base/machine.h"
#include "comm/collectives.h"
#include "data/split.h"

namespace stagecoach {

DataOptions with_model(DataOptions options, const ModelSource& source) {
  options.model_folder = source.folder;
  options.vocab_size = source.spec.vocab_size;
  return options;
}

SharedData share_dataset(World& world, std::unique_ptr<Dataset> dataset, size_t seq_len) {
  SharedData data;
  data.dataset = std::move(dataset);
  if (data.dataset) {
    data.samples = data.dataset->summary().samples;
    data.profile = DataProfile::of(data.dataset->summary(), seq_len);
    trim_heap();
  }
  broadcast(world, data.samples, {"the size of the data"});
  broadcast(world, data.profile, {"the size of the data"});
  return data;
}

SharedData hold_out(World& world, SharedData& data, double size, const DataOptions& options, std::uint64_t seed) {
  DataSplit parts = data.dataset ? split_dataset(std::move(data.dataset), size, seed) : DataSplit();
  data = share_dataset(world, std::move(parts.training), options.seq_len);
  return share_dataset(world, std::move(parts.held_out), options.seq_len);
}

}  // namespace stagecoach
