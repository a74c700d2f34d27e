#pragma once

#include "train/setup/defaults.h"

namespace stagecoach {

/// Data that rank 0 reads for all.
struct SharedData {
  /// Null on the other ranks.
  std::unique_ptr<Dataset> dataset;
  // These are known everywhere. There are no samples if no files were given.
  size_t samples = 0;
  DataProfile profile;
  /// On rank 0, for preferences: each sample's `Batch::Pair::reference`, once it is measured.
  std::vector<double> reference{};
};

SharedData open_shared(World& world, const DataOptions& options, size_t threads);

/// Takes what `split_dataset` holds out of `data`, and returns it.
SharedData hold_out(World& world, SharedData& data, double size, const DataOptions& options, std::uint64_t seed);

}  // namespace stagecoach
