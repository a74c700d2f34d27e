#pragma once

#include <memory>

#include "tasks/grpo/prompts.h"

namespace stagecoach {

/// Says how good answers are, on rank 0.
class Reward {
 public:
  struct Case {
    const PromptRecord& record;
    const Answer& answer;
  };

  virtual ~Reward() = default;
  /// A finite number for each. A failure is an `Error` that names the record.
  virtual std::vector<double> score(std::span<const Case> cases) = 0;
};

// Each takes the value of `--reward`.

bool is_built_in_reward(std::string_view name);
/// Throws an `InputError` if it is neither built in nor a program that can be run.
void require_reward(const std::string& name);
/// Throws an `InputError` if it could not score answers to that record.
void require_scorable(std::string_view name, const PromptRecord& record);
/// A program is started here, and may take `timeout_seconds` for each number.
std::unique_ptr<Reward> make_reward(const std::string& name, double timeout_seconds);

}  // namespace stagecoach
