#pragma once

#include <span>

#include "base/threads.h"

namespace stagecoach {

struct AdamWStep {
  /// Counted from 1.
  size_t step = 1;
  double learning_rate = 0;
  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
  double weight_decay = 0;
  /// The clip's factor.
  double gradient_scale = 1;
};

struct AdamWState {
  std::span<float> weights;
  std::span<float> gradients;
  std::span<float> first_moments;
  std::span<float> second_moments;
  /// The index of its first element in its tensor: the start of a block.
  size_t first = 0;
};

/// Clips, updates and zeroes the gradients, in one pass.
void adamw_update(const Threads& threads, const AdamWStep& step, AdamWState state);

// Moments of 8 bits are held in blocks of 128: 32 words, whose byte b of word w is the code of element 32 b + w, and
// then the block's largest magnitude as a float. A first moment is that times ±(c / 127)^2, for c = code - 127, and a
// second moment that times (code / 255)^4.
inline constexpr size_t kMomentBlock = 128;
inline constexpr size_t kMomentBlockWords = kMomentBlock / 4 + 1;

/// The same update, for `state` whose moments are such blocks, and start as zero bytes. They are rounded up or down at
/// random, so that changes below a code's step add up; the draws depend on the step and the element's index alone.
void adamw_8bit_update(const Threads& threads, const AdamWStep& step, AdamWState state);

/// In an order that depends only on the size.
double sum_of_squares(const Threads& threads, std::span<const float> values);

}  // namespace stagecoach
