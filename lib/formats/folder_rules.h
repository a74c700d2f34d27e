#pragma once

#include <vector>

#include "base/file.h"

namespace stagecoach {

/// What `FolderRules::ignored` holds for files that a run has accepted before.
inline constexpr const char* kIgnoreAll = "*";

/// How a model's folder is read.
struct FolderRules {
  /// As release 0.1.0 read it, for the runs that that release began. It kept a tied model tied, left an adapter beside
  /// the weights unapplied, and refused fewer kinds of weights and of adapters.
  bool lenient = false;
  /// The commit to take, if the weights come from the hub. Empty for the one that their revision stands for.
  std::string commit{};
  /// Files that are known not to be weights, though they may lie in the folder.
  std::vector<fs::path> data{};
  /// As `--ignore` gives them: config keys and tensors to go on without.
  std::vector<std::string> ignored{};
  /// A folder with a config and no weights gives random ones, as for runs that began under formats 1 and 2.
  bool random_without_weights = false;
  /// Whether an adapter's base is compared with its record, which reads all of the weights.
  bool checks_bases = true;
};

}  // namespace stagecoach
