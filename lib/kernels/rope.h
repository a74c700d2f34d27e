#pragma once

#include <span>

#include "tensor/sequences.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// A row for each position: the cosines of position * frequency, then the sines, all times `scale`.
Tensor rope_table(std::span<const float> frequencies, size_t positions, float scale = 1);

struct Rope {
  ConstMatrix table;
  /// Only its first `table.cols` elements are rotated. 0 for just those.
  size_t head_dim = 0;
  /// For sequences that are longer than `long_after`.
  ConstMatrix long_table{};
  size_t long_after = SIZE_MAX;
};

enum class Rotation { kForward, kBack };

/// Rotates each head of x, [tokens, heads * head_dim], in place, pairing element i with i + table.cols / 2.
/// Rotating back is also the gradient.
void apply_rope(const Threads& threads, const Rope& rope, Sequences sequences, Rotation rotation, Matrix x);

}  // namespace stagecoach
