#include "train/batch_loader.h"

#include "comm/collectives.h"

namespace stagecoach {

BatchLoader::BatchLoader(World& world, const SharedData& data, bool shuffle, std::uint64_t seed)
    : world_(world), data_(data) {
  if (data.dataset) sampler_.emplace(*data.dataset, shuffle, seed);
}

const Batch& BatchLoader::batch_at(size_t position, const StepShape& shape) {
  constexpr Purpose kPurpose{"the next batch"};
  if (sampler_) sampler_->fill(position, shape.batch_size, shape.microbatch_size, batch_);
  for (auto* list : {&batch_.tokens, &batch_.labels}) broadcast_list(world_, *list, kPurpose);
  for (auto* list : {&batch_.offsets, &batch_.microbatch_starts}) broadcast_list(world_, *list, kPurpose);
  if (!data_.shape.preferences) return batch_;
  for (Batch::Pair& pair : batch_.pairs)
    pair.reference = pair.sample < data_.reference.size() ? data_.reference[pair.sample] : 0;
  broadcast_list(world_, batch_.pairs, kPurpose);
  return batch_;
}

}  // namespace stagecoach
