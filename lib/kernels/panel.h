#pragma once

#include "kernels/engine.h"
#include "tensor/matrix.h"

// The layout that products are computed in. A *word* is four bytes of the summed dimension: one float, or a pair of
// bfloat16s with the earlier in its low half. Words are moved as floats.
//
//   left factor    [rows, words]
//   right factor   *panels* of [words, kPanelCols], side by side

namespace stagecoach {

inline constexpr size_t kPanelCols = 64;

/// The elements in a word.
constexpr size_t word_depth(Precision precision) { return precision == Precision::kF32 ? 1 : 2; }
constexpr size_t words_for(Precision precision, size_t depth) { return ceil_div(depth, word_depth(precision)); }
constexpr Dtype dtype_of(Precision precision) { return precision == Precision::kF32 ? Dtype::kF32 : Dtype::kBf16; }

/// A factor as a product sees it: `stored`, or its transpose.
struct Factor {
  AnyMatrix stored;
  bool transposed = false;

  size_t rows() const { return transposed ? stored.cols : stored.rows; }
  size_t cols() const { return transposed ? stored.rows : stored.cols; }
  Factor flipped() const { return {stored, !transposed}; }
  Factor slice(Range rows, Range cols) const {
    return {transposed ? stored.slice_rows(cols).slice_cols(rows) : stored.slice_rows(rows).slice_cols(cols),
            transposed};
  }
};

inline Factor as_is(AnyMatrix stored) { return {stored, false}; }
inline Factor transposed(AnyMatrix stored) { return {stored, true}; }

/// Rounds `a`, [rows, depth], to words. What it leaves of `words`, [rows, any more], becomes 0.
void pack_left(Precision precision, Factor a, Matrix words);

/// Rounds `b`, [depth, cols], to words. What it leaves of `words`, which is at least as large, becomes 0.
void pack_right(Precision precision, Factor b, Matrix words);

/// `to` is [from.cols, from.rows].
void transpose_words(ConstMatrix from, Matrix to);

/// kPanelCols x kPanelCols bfloat16s of a panel, as the same part of a panel of their transpose.
void transpose_pairs(ConstMatrix from, Matrix to);

/// A panel of bfloat16 pairs as a panel of floats, twice as deep.
void widen_panel(ConstMatrix pairs, Matrix floats);

}  // namespace stagecoach
