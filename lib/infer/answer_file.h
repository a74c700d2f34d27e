#pragma once

#include <string_view>

#include "comm/world.h"
#include "infer/inference_settings.h"
#include "runtime/decoding/answer.h"

namespace stagecoach {

struct AnswerOutput {
  /// Empty for stdout.
  fs::path path;
  /// Keep the lines that the file already has.
  bool resume = false;
};

/// Writes each record of `--data` with its answer, as `AnswerFormat` has it, to `--out` or else to `print`.

void answer_file(World& world, const InferenceSettings& settings, const GenerationSettings& generation,
                 const AnswerOutput& output, FunctionRef<void(std::string_view)> print);

}  // namespace stagecoach
