#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace stagecoach {

/// A figure that a task measures at each step, beside the loss.
struct Metric {
  /// Its key in metrics.jsonl, in snake_case. An accuracy, an F1 or a recall is a share, and is shown as a percentage.
  std::string name;
  double value = 0;

  /// The loss over one of several files or folders.
  static Metric loss_of(const std::string& source, double loss);
  bool is_of_source() const;

  /// The name in words, and the value as people read it.
  std::string label() const;
  std::string shown() const;
};

using Metrics = std::vector<Metric>;

/// Such as "top accuracy 75.0%, entropy 1.250".
std::string describe_metrics(const Metrics& metrics);

/// An answer that the model wrote in training.
struct ShownAnswer {
  std::string prompt;
  std::string output;
  double reward = 0;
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
  Metrics metrics{};
  /// Of its validation. Their keys in metrics.jsonl start with "val_".
  Metrics validation_metrics{};
  /// Of `tokens`: those that went through the model, where a shared one counts once.
  size_t computed_tokens = tokens;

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
