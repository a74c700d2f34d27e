#pragma once

#include "data/sampler.h"
#include "train/setup/shared_data.h"

namespace stagecoach {

/// Gives every rank the same batches. Rank 0 reads them, so the data need be on its host only.
class BatchLoader {
 public:
  BatchLoader(World& world, const SharedData& data, bool shuffle, std::uint64_t seed);

  /// As `Sampler::fill`. The batch lasts until the next call.
  const Batch& batch_at(size_t position, const StepShape& shape);

 private:
  World& world_;
  const SharedData& data_;
  std::optional<Sampler> sampler_;
  Batch batch_;
};

}  // namespace stagecoach
