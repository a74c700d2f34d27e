#pragma once

#include <string_view>

#include "base/numbers.h"

namespace stagecoach {

enum class Decay { kConstant, kCosine, kLinear };

constexpr std::string_view to_string(Decay decay) {
  return decay == Decay::kConstant ? "constant" : decay == Decay::kCosine ? "cosine" : "linear";
}

/// A linear warm-up to `peak`, then a decay that reaches `least` on the run's last step.
struct LearningRate {
  double peak = 0;
  double least = 0;
  size_t warmup_steps = 0;
  Decay decay = Decay::kConstant;

  /// `step` counts from 1. `progress` is 0 on the last warm-up step, or on step 1 without any, and 1 on the last.
  double at(size_t step, double progress) const;
};

}  // namespace stagecoach
