#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace stagecoach {

/// Of a batch of preferences: the mean of the chosen answer's reward less the rejected one's, and the share above 0.
struct Rewards {
  double margin = 0;
  double accuracy = 0;
};

struct StepRecord {
  size_t step = 0;
  double loss = 0;
  double grad_norm = 0;
  double learning_rate = 0;
  size_t batch_size = 0;
  size_t microbatch_size = 0;
  size_t tokens = 0;
  double seconds = 0;
  /// The fullest rank's resident memory over its budget.
  double memory_usage = 0;
  /// The share of the step that the ranks spent computing.
  double performance = 0;
  std::optional<double> validation_loss{};
  std::optional<Rewards> rewards{};

  double tokens_per_second() const { return ratio(tokens, seconds); }
};

/// A setting that a resume changed, with `--change-optimizer`.
struct SettingChange {
  /// The last step before it.
  size_t step = 0;
  std::string option;
  std::string from;
  std::string to;
};

using History = std::deque<StepRecord>;

/// (step, loss), with the initial one at step 0.
using ValidationLosses = std::vector<std::pair<size_t, double>>;
ValidationLosses validation_losses(std::optional<double> initial, const History& history);

/// A JSON object on one line, whose numbers read back exactly.
std::string to_json_line(const StepRecord& record);

/// A line for each step whose number is in `steps`.
void write_history(File& file, const History& history, Range steps = {0, SIZE_MAX});
History read_history(const fs::path& path);

}  // namespace stagecoach
