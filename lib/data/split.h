#pragma once

#include "data/dataset.h"

namespace stagecoach {

struct DataSplit {
  std::unique_ptr<Dataset> training;
  std::unique_ptr<Dataset> held_out;
};

/// Holds out `size` samples, or below 1 that share of them. The seed and an example's own tokens choose it, so its
/// copies go with it, and may add to the count. Throws an `InputError` if none would be left to train on.
DataSplit split_dataset(std::unique_ptr<Dataset> whole, double size, std::uint64_t seed);

}  // namespace stagecoach
