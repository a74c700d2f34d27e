#pragma once

#include <span>

#include "base/threads.h"
#include "tensor/matrix.h"

namespace stagecoach {

/// LayerNorm subtracts each row's mean, and usually has a bias. RMSNorm does neither.
struct NormWeights {
  std::span<const float> gain;
  std::span<const float> bias;
  float epsilon = 0;
  /// Added to each gain.
  float offset = 0;
  bool centres = !bias.empty();
};

/// An element for each column of x, so groups add to their own. Both empty for a frozen norm.
struct NormGradients {
  std::span<float> gain;
  std::span<float> bias;
};

/// A row's mean and reciprocal deviation.
inline constexpr size_t kNormStatistics = 2;

/// x, y: [tokens, groups * width], and may be the same. statistics: [tokens, groups * kNormStatistics]
/// Each group, such as a head, is normed alone. y is F32 or BF16.
void norm_forward(const Threads& threads, NormWeights weights, ConstMatrix x, Matrix statistics, AnyOutput y);

/// Adds to `gradients`, and turns `grad` from y's gradient into x's, plus `residual` unless that is empty.
void norm_backward(const Threads& threads, NormWeights weights, ConstMatrix x, ConstMatrix statistics,
                   ConstMatrix residual, Matrix grad, NormGradients gradients);

}  // namespace stagecoach
