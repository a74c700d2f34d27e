#pragma once

#include "base/console.h"
#include "train/setup/shared_data.h"
#include "train/worker.h"

namespace stagecoach {

struct ReferenceRequest {
  /// The order in which the run takes the pairs, and how many of the first it needs.
  bool shuffle = false;
  std::uint64_t seed = 0;
  size_t count = 0;
  /// Where they are kept between launches, unless it is empty, and a description of all that they depend on.
  fs::path cache{};
  std::string key{};
};

/// Fills `data.reference` from the worker's weights, which must be the starting ones. So DPO needs no second model.
void measure_reference(World& world, const Console& console, Worker& worker, SharedData& data, const StepSizes& sizes,
                       const ReferenceRequest& request);

}  // namespace stagecoach
