#pragma once

#include "base/option.h"
#include "train/setup/job.h"

namespace stagecoach {

// The options that the user need not repeat, because a run or an adapter has them.

/// As `RunState::options`.
GivenOptions options_to_recall(const Job& job);

struct RecalledOptions {
  GivenOptions options;
  /// Where they are from, for a message about one of them.
  std::string origin{};
};

/// Those of the run that `given` resumes, or else those that its `--lora-init` implies. Every rank calls it, and gets
/// what rank 0 finds.
RecalledOptions recall_options(World& world, const GivenOptions& given);

}  // namespace stagecoach
