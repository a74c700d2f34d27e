#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "runtime/step_record.h"
#include "snapshot/run_folder.h"

namespace stagecoach {

/// What a run's folder says of it at this moment.
struct RunSummary {
  fs::path folder;
  /// "starting", "running", "dead", or the word in its `status` file.
  std::string state;
  RunOutline outline;
  /// That of the last step, and of the last one with a validation.
  std::optional<StepRecord> last;
  std::optional<StepRecord> validated;
  /// The least validation loss after a step, and that step.
  std::optional<std::pair<size_t, double>> best;
  /// That of its newest snapshot, if it has any.
  std::optional<size_t> saved_step;
  double step_seconds = 0;
  /// Of training steps, at the pace of the last ones. Nothing for a run that has ended, or has taken none.
  std::optional<double> seconds_left;
  double seconds_since_step = 0;

  /// Changes nothing. Throws an `InputError` unless `folder` is a run's `--out`.
  static RunSummary read(const fs::path& folder);
};

/// One run in words, or several in a table with the settings in which they differ.
std::string summary_text(const std::vector<RunSummary>& runs);
/// An object for one run, and a list for several.
std::string summary_json(const std::vector<RunSummary>& runs);

}  // namespace stagecoach
