#pragma once

#include "data/dataset.h"

namespace stagecoach {

struct DataSplit {
  std::unique_ptr<Dataset> training;
  std::unique_ptr<Dataset> held_out;
};

/// Holds out `size` samples, or below 1 that share of them. The seed and an example's prompt choose it, so the others
/// with that prompt go with it, and may add to the count. Each of a classifier's labels gives its share. Throws an
/// `InputError` if none would be left to train on.
DataSplit split_dataset(std::unique_ptr<Dataset> whole, double size, std::uint64_t seed);

/// How many of the held-out examples have a prompt that is also trained on.
size_t count_shared_prompts(const Dataset& held_out, const Dataset& training);

/// With less than either, the differences between a run's validation losses are mostly chance.
inline constexpr size_t kLeastSamplesToChooseBy = 50;
inline constexpr size_t kLeastTargetsToChooseBy = 2000;
bool is_enough_to_choose_by(const DataSummary& held_out);

}  // namespace stagecoach
