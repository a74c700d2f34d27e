#pragma once

#include <vector>

#include "base/file.h"

namespace stagecoach {

/// How a model's folder is read.
struct FolderRules {
  /// As release 0.1.0 read it, for the runs that that release began. It kept a tied model tied, left an adapter beside
  /// the weights unapplied, and refused fewer kinds of weights and of adapters.
  bool lenient = false;
  /// The commit to take, if the weights come from the hub. Empty for the one that their revision stands for.
  std::string commit{};
  /// Files that are known not to be weights, though they may lie in the folder.
  std::vector<fs::path> data{};
};

}  // namespace stagecoach
