#pragma once

#include "kernels/panel.h"

// Panels of 4-bit or 8-bit codes. A weight is its code's level times the scale of its *block*: 32 inputs of one output.
// A *group* is two blocks. Its rows hold the codes, the earliest input lowest in a word, and a last row holds the two
// scales as a pair of bfloat16s.

namespace stagecoach {

inline constexpr size_t kGroupInputs = 64;

constexpr size_t group_words(size_t bits) { return kGroupInputs * bits / 32 + 1; }

/// Some inputs of a panel. They start at a multiple of 8, counted from the start of `groups`.
struct Codes {
  ConstMatrix groups;
  size_t bits = 0;
  Range inputs;
};

/// From [kGroupInputs, kPanelCols] to [group_words, kPanelCols]. A 0 stays exactly 0.
void quantize_group(size_t bits, ConstMatrix weights, Matrix group);

/// Fills all of `words`, a panel of that precision, from the first of the inputs on.
void widen_codes(const Codes& codes, Precision precision, Matrix words);

/// Writes the kPanelCols sums of one row's float32 product, with the bits that the widened panel gives. The inputs are
/// a multiple of 8.
void multiply_codes(const float* row, const Codes& codes, float* sums);

}  // namespace stagecoach
