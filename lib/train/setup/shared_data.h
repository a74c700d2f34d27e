#pragma once

#include "train/setup/defaults.h"

namespace stagecoach {

/// Data that rank 0 reads for all.
struct SharedData {
  /// Null on the other ranks.
  std::unique_ptr<Dataset> dataset;
  // These are known everywhere. There are no samples if no files were given.
  size_t samples = 0;
  DataShape shape;
};

SharedData open_shared(World& world, const DataOptions& options, size_t threads);

}  // namespace stagecoach
