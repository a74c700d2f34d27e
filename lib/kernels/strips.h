#pragma once

#include <utility>

#include "kernels/panel_product.h"

namespace stagecoach {

/// A right factor in a thread's scratch.
struct Panels {
  const float* data;
  /// Of each panel.
  size_t words;

  /// `col` is a multiple of kPanelCols.
  Panels from_col(size_t col) const { return {data + col * words, words}; }
  Panels from_row(size_t row, Engine engine) const {
    return {data + row / word_depth(precision_of(engine)) * kPanelCols, words};
  }
};

struct LeftStrip {
  LeftWords words;
  size_t depth;
};

/// Products of one thread whose factors fit in its cache. It cuts their memory from that thread's scratch, and a copy
/// goes on cutting from the same place.
class Strips {
 public:
  Strips(Engine engine, float* scratch) : engine_(engine), precision_(precision_of(engine)), next_(scratch) {}

  // The most that `take`, `left` and `right` cut.
  static constexpr size_t tile_floats(size_t rows, size_t cols) { return rows * padded(cols); }
  static constexpr size_t left_floats(size_t rows, size_t depth) { return tile_floats(rows, ceil_div(depth, 2)); }
  static constexpr size_t right_floats(size_t depth, size_t cols) { return depth * round_up(cols, kPanelCols); }

  /// Its rows are padded to whole vectors.
  Matrix take(size_t rows, size_t cols) {
    const Matrix tile{next_, rows, cols, padded(cols)};
    next_ += tile_floats(rows, cols);
    return tile;
  }

  LeftStrip left(ConstMatrix a) {
    if (precision_ == Precision::kF32) return {LeftWords::rows_of(a), a.cols};
    const Matrix words = take(a.rows, words_for(precision_, a.cols));
    pack_left(precision_, as_is(a), words);
    return {LeftWords::rows_of(words), a.cols};
  }

  Panels right(Factor b) {
    const Panels panels{next_, words_for(precision_, b.rows())};
    for (size_t col = 0; col < b.cols(); col += kPanelCols, next_ += panels.words * kPanelCols) {
      pack_right(precision_, b.slice({0, b.rows()}, run_from(col, kPanelCols, b.cols())),
                 {next_, panels.words, kPanelCols});
    }
    return panels;
  }

  /// The next product brings `upcoming` to the cache meanwhile. It need not be memory that exists.
  Strips& fetching(ConstMatrix upcoming) {
    upcoming_ = upcoming;
    return *this;
  }

  /// c = scale * a b, or c += that. b may be deeper than a, and wider than c.
  void multiply(LeftStrip a, Panels b, Matrix c, float scale = 1, bool accumulate = false) {
    const ConstMatrix first{b.data, words_for(precision_, a.depth), kPanelCols};
    const size_t panels = ceil_div(c.cols, kPanelCols);
    const ConstMatrix upcoming = std::exchange(upcoming_, {});
    for (size_t panel = 0; panel < panels; ++panel) {
      const size_t col = panel * kPanelCols;
      const AnyOutput part = c.slice_cols(run_from(col, kPanelCols, c.cols));
      multiply_panel({.engine = engine_,
                      .left = a.words,
                      .panel = {first.data + col * b.words, first.rows, kPanelCols},
                      .c = part,
                      .epilogue = {accumulate ? part : AnyOutput(), {}, scale},
                      .upcoming = upcoming.slice_rows(share(upcoming.rows, panels, panel))});
    }
  }

  /// c += scale * a^T b
  void add_outer_products(ConstMatrix a, ConstMatrix b, Matrix c, float scale) {
    ConstMatrix words = a;
    if (precision_ == Precision::kBf16) {
      const Matrix pairs = take(words_for(precision_, a.rows), a.cols);
      pack_right(precision_, as_is(a), pairs);
      words = pairs;
    }
    multiply({LeftWords::columns_of(words), a.rows}, right(as_is(b)), c, scale, true);
  }

 private:
  /// An odd count of cache lines, so that a column does not crowd into a few cache sets.
  static constexpr size_t padded(size_t cols) { return round_up(cols, 32) + 16; }

  Engine engine_;
  Precision precision_;
  float* next_;
  ConstMatrix upcoming_;
};

}  // namespace stagecoach
