#include "train/setup/shared_data.h"

#include "base/machine.h"
#include "comm/collectives.h"
#include "data/split.h"
#include "train/setup/agreement.h"

namespace stagecoach {
namespace {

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

}  // namespace

SharedData open_shared(World& world, const DataOptions& options, size_t threads) {
  if (options.files.empty()) return {};
  SharedData data =
      share_dataset(world, world.is_root() ? open_dataset(options, Threads(threads)) : nullptr, options.seq_len);
  require_same_data(world, options.files, options.flag);
  return data;
}

SharedData hold_out(World& world, SharedData& data, double size, const DataOptions& options, std::uint64_t seed) {
  DataSplit parts = data.dataset ? split_dataset(std::move(data.dataset), size, seed) : DataSplit();
  data = share_dataset(world, std::move(parts.training), options.seq_len);
  return share_dataset(world, std::move(parts.held_out), options.seq_len);
}

}  // namespace stagecoach
