#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "e2e/process.h"

namespace stagecoach::test {

/// A file or folder of tests/fixtures/oracle.
std::string oracle(std::string_view name);

/// `train` on an oracle case's model with the settings that its answers were made with, on one thread.
/// A later option overrides an earlier one, but for `--data`.
Words oracle_training(std::string_view model_case, std::string_view data = "text.txt");

/// Runs a `train` command that must succeed, and returns its report.
Json train(const Words& words);

/// Each step's loss within 1e-4, and gradient norm within 1e-3, of PyTorch's.
void check_steps(const Json& report, std::string_view answers_case);

/// The run had that precision, and is within 0.2% and 2% of those in bf16, and 0.5% and 5% in int8.
void check_bf16_steps(const Json& report, std::string_view answers_case);
void check_int8_steps(const Json& report, std::string_view answers_case);

/// It ended with `status` and one message of ours, which holds each of `parts`.
void check_failure(const Outcome& outcome, int status, const Words& parts);

}  // namespace stagecoach::test
