#include "train/setup/shared_data.h"

#include "base/machine.h"
#include "comm/collectives.h"
#include "train/setup/agreement.h"

namespace stagecoach {

SharedData open_shared(World& world, const DataOptions& options, size_t threads) {
  SharedData data;
  if (options.files.empty()) return data;
  if (world.is_root()) {
    data.dataset = open_dataset(options, Threads(threads));
    data.samples = data.dataset->summary().samples;
    data.shape = DataShape::of(data.dataset->summary(), options.seq_len);
    trim_heap();
  }
  broadcast(world, data.samples, {"the size of the data"});
  broadcast(world, data.shape, {"the size of the data"});
  require_same_data(world, options.files, options.flag);
  return data;
}

}  // namespace stagecoach
