#pragma once

#include "kernels/panel.h"

// Panels of 4-bit or 8-bit codes. A weight is its code's level times the scale of its *block*: 32 inputs of one output.
// A *group* is two blocks. Its rows hold the codes, the earliest input lowest in a word, and a last row holds the two
// scales as a pair of bfloat16s. FP8 has one scale for the group, as a float.

namespace stagecoach {

enum class Coding {
  // `quantize_group` makes these two.
  kLevels4,
  kInt8,
  // Checkpoints come in these two: floats of 4 bits (E2M1) and of 8 (E4M3).
  kMxfp4,
  kFp8
};

constexpr size_t bits_of(Coding coding) { return coding == Coding::kLevels4 || coding == Coding::kMxfp4 ? 4 : 8; }
constexpr bool is_stored(Coding coding) { return coding == Coding::kMxfp4 || coding == Coding::kFp8; }
/// That of --base-bits.
constexpr Coding coding_in(size_t bits) { return bits == 4 ? Coding::kLevels4 : Coding::kInt8; }
constexpr std::string_view to_string(Coding coding) {
  return std::array{"4 bits", "8 bits", "MXFP4", "FP8"}[static_cast<size_t>(coding)];
}

inline constexpr size_t kGroupInputs = 64;

constexpr size_t group_words(Coding coding) { return kGroupInputs * bits_of(coding) / 32 + 1; }

/// Some inputs of a panel. They start at a multiple of 8, counted from the start of `groups`.
struct Codes {
  ConstMatrix groups;
  Coding coding = Coding::kLevels4;
  Range inputs;
};

/// From [kGroupInputs, kPanelCols] to [group_words, kPanelCols]. A 0 stays exactly 0.
void quantize_group(Coding coding, ConstMatrix weights, Matrix group);

/// Fills all of `words`, a panel of that precision, from the first of the inputs on.
void widen_codes(const Codes& codes, Precision precision, Matrix words);

/// Writes the kPanelCols sums of one row's float32 product, with the bits that the widened panel gives. The inputs are
/// a multiple of 8.
void multiply_codes(const float* row, const Codes& codes, float* sums);

}  // namespace stagecoach
