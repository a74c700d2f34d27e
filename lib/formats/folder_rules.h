#pragma once

#include <vector>

#include "base/file.h"

namespace stagecoach {

/// What `FolderRules::ignored` holds for files that a run has accepted before.
inline constexpr const char* kIgnoreAll = "*";

/// How a model's folder is read.
struct FolderRules {
  /// The commit to take, if the weights come from the hub. Empty for the one that their revision stands for.
  std::string commit{};
  /// Files that are known not to be weights, though they may lie in the folder.
  std::vector<fs::path> data{};
  /// As `--ignore` gives them: config keys and tensors to go on without.
  std::vector<std::string> ignored{};
  /// Whether an adapter's base is compared with its record, which reads all of the weights.
  bool checks_bases = true;
};

}  // namespace stagecoach
