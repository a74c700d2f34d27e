#pragma once

#include <span>

#include "kernels/panel.h"

// The factors of a product in 8 bits.
//
// The summed dimension is cut into *runs* of 64, and the last is padded with zeros. Both factors' runs are rotated by
// one matrix: fixed signs, and then Hadamard's. That cancels in the product, and spreads an outlier or a constant
// evenly over its run. A *band* is up to four runs. Each row of the left factor, and each column of the right, is
// rounded to codes from -127 to 127, with a scale for each band. Word j of a run has the codes j, j + 16, j + 32 and
// j + 48, in its bytes from the lowest.
//
// A *balance* has a positive number for each place of the summed dimension. Before the rotation it multiplies the left
// factor and divides the right, which also cancels. Without one, the rounding error of a place where the left factor is
// large would meet a neighbour where the right one is.
//
// Every instruction set gives the same bits.

namespace stagecoach {

inline constexpr size_t kRunDepth = 64;
inline constexpr size_t kRunWords = kRunDepth / 4;
inline constexpr size_t kBandDepth = 4 * kRunDepth;
inline constexpr size_t kBandWords = kBandDepth / 4;

constexpr size_t band_count(size_t depth) { return ceil_div(depth, kBandDepth); }
constexpr Range band_elements(size_t band, size_t depth) { return run_from(band * kBandDepth, kBandDepth, depth); }
constexpr size_t code_words(size_t depth) { return ceil_div(depth, kRunDepth) * kRunWords; }

/// A band of a right factor's panel starts with these two rows, and its words follow. An *offset* is the int32 that
/// cancels what the left factor's unsigned codes add to a column's sum. On Arm it is 0.
inline constexpr size_t kScaleRow = 0;
inline constexpr size_t kOffsetRow = 1;
inline constexpr size_t kBandHeadRows = 2;

/// The rows of a panel's bands, one after another, for so many elements.
constexpr size_t band_rows(size_t depth) { return code_words(depth) + kBandHeadRows * band_count(depth); }

/// From `b`, up to [kBandDepth, kPanelCols], to `band`, [band_rows, kPanelCols]. Missing columns become 0. `balance`
/// may be empty.
void round_right(Factor b, std::span<const float> balance, Matrix band);

/// Without VNNI, the products of a word's two lower bytes are added in 16 bits, as are those of its two upper ones.
/// That is exact if the two signed codes add up to no more than 128 either way. In a `wide` left band, a word that
/// breaks this, about one in sixteen, keeps only its even bytes. Its odd bytes are a *spill*, of two 16-bit numbers.
///
/// A row has its words, then each one's spill, then 64 bits that say which spills count, and then its offset.
inline constexpr size_t kFirstSpillWord = kBandWords;
inline constexpr size_t kSpillBitsWord = 2 * kBandWords;
inline constexpr size_t kRowOffsetWord = kSpillBitsWord + 2;

/// A band of some rows of a left factor. Its codes have 128 added, since VNNI wants one factor unsigned. On Arm
/// they are signed. If it is `wide`, they are signed too, and the right factor's get the 128 as they are multiplied.
struct LeftBand {
  float* words = nullptr;
  float* scales = nullptr;
  bool wide = false;

  constexpr size_t stride() const { return wide ? round_up(kRowOffsetWord + 1, 16) : kBandWords; }
  LeftBand from_row(size_t row) const { return {words + row * stride(), scales + row, wide}; }
};

/// From `a`, [rows, up to kBandDepth].
void round_left(Factor a, std::span<const float> balance, LeftBand band);

/// The balance that gives the rows of `b` one size: the largest number in each, without its sign.
void find_balance(Factor b, std::span<float> balance);

/// Its part for some places, or nothing if it is empty.
inline std::span<const float> balance_at(std::span<const float> balance, Range places) {
  return balance.empty() ? balance : balance.subspan(places.begin, places.size());
}

}  // namespace stagecoach
