#pragma once

#include "train/setup/job.h"

namespace stagecoach {

// The one table of a run's options. The command line, the config file, the manual, the check between ranks, the resume
// check, the report and the model card are all made from it.

/// What `--resume` does when an option's value differs from the snapshot's.
enum class OnResume : std::uint8_t {
  kFree,
  /// The same, in a group whose other options a resume does not recall.
  kRecalled,
  kFixed,
  /// The same for a file, whose value is a hash. Only a run that saves pays for computing it.
  kSameContents,
  /// It refuses, unless `--change-optimizer` is given.
  kOptimizer,
};

/// How a run remembers an option.
struct Recording {
  OnResume on_resume = OnResume::kFree;
  /// With any default filled in. Empty if the option plays no part in the job. Only rank 0 calls it.
  std::string (*value)(const Job& job) = nullptr;
};

/// As an `Option`, but for any `Settings`.
struct RunOption {
  std::string name;
  std::string form;
  std::string help;
  std::function<void(Arg, Settings&)> take;
  Recording recording{};
  OptionRules rules{};
};

struct RunOptionGroup {
  std::string title;
  std::vector<RunOption> options;
  /// A resume recalls a run's options, but for the `kFree` ones of such a group.
  bool per_launch = false;
};

/// With those of the tasks.
std::vector<RunOptionGroup> run_options();

/// The values that `--schedule` takes.
std::string schedule_form();

}  // namespace stagecoach
