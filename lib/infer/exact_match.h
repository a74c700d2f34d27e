#pragma once

#include "comm/world.h"
#include "infer/inference_settings.h"

namespace stagecoach {

/// Greedy answers against the expected ones, outer white space aside.
struct ExactMatch {
  struct Confusion {
    std::string expected;
    std::string output;
    size_t count = 0;
  };

  size_t records = 0;
  size_t right = 0;
  /// Answers that no record expects, such as invented labels.
  size_t unexpected = 0;
  /// The commonest, with long texts cut short.
  std::vector<Confusion> confusions;
};

/// Whole only on rank 0. Without `max_tokens`, an answer may be a little longer than the longest expected one.
ExactMatch measure_exact_match(World& world, const InferenceSettings& settings, std::optional<size_t> max_tokens);

}  // namespace stagecoach
