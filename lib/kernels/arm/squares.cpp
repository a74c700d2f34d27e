#include "kernels/arm/squares.h"

#include <arm_neon.h>

#include <array>

#include "kernels/arm/assembly.h"
#include "kernels/native.h"
#include "kernels/prefetcher.h"

// BFMMLA and SMMLA add the product of two rows and two columns, each two words deep, to a *square* of four sums:
//
//   | r0w0 r0w1 |     | c0w0 c0w1 |     | r0c0 r0c1 |
//   | r1w0 r1w1 |  x  | c1w0 c1w1 |  =  | r1c0 r1c1 |
//
// A *step* is those two words. A *strip* of the left factor's rows is put in that order once for the panel's whole
// width, and the panel's words are paired in the registers. A tile of 12 rows and 8 columns has 24 squares.
//
// BFMMLA is defined as BFDOT of the first word and then of the second. So the rows that fill no strip, and an odd last
// word, can take the dot product, and no sum depends on where its row lies.

namespace stagecoach {
namespace {

constexpr size_t kStripRows = 12;
constexpr size_t kStripGrain = 4;
constexpr size_t kSquaresAcross = 4;
constexpr size_t kTileCols = 2 * kSquaresAcross;
constexpr size_t kMostStagedWords = 512;

template <Engine kEngine>
[[gnu::always_inline]] inline void add_square(float32x4_t rows, float32x4_t cols, float32x4_t& sums) {
  if constexpr (kEngine == Engine::kBfmmla) {
    asm volatile(STAGECOACH_ARM_EXTENSIONS "bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(rows), "w"(cols));
  } else {
    asm volatile(STAGECOACH_ARM_EXTENSIONS "smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(rows), "w"(cols));
  }
}

float32x4_t lower_halves(float32x4_t a, float32x4_t b) {
  return vreinterpretq_f32_f64(vzip1q_f64(vreinterpretq_f64_f32(a), vreinterpretq_f64_f32(b)));
}

float32x4_t upper_halves(float32x4_t a, float32x4_t b) {
  return vreinterpretq_f32_f64(vzip2q_f64(vreinterpretq_f64_f32(a), vreinterpretq_f64_f32(b)));
}

/// `to` is [step][row][2 words].
template <size_t kRows>
void stage_strip(LeftWords left, size_t steps, float* to) {
  size_t step = 0;
  for (; left.word_step == 1 && step + 2 <= steps; step += 2) {
#pragma GCC unroll 6
    for (size_t row = 0; row < kRows; row += 2) {
      const float32x4_t upper = vld1q_f32(left.data + row * left.row_step + 2 * step);
      const float32x4_t lower = vld1q_f32(left.data + (row + 1) * left.row_step + 2 * step);
      vst1q_f32(to + 2 * (step * kRows + row), lower_halves(upper, lower));
      vst1q_f32(to + 2 * ((step + 1) * kRows + row), upper_halves(upper, lower));
    }
  }
  for (size_t word = 2 * step; word < 2 * steps; ++word) {
    for (size_t row = 0; row < kRows; ++row) {
      to[2 * (word / 2 * kRows + row) + word % 2] = left.data[row * left.row_step + word * left.word_step];
    }
  }
}

/// `right` and `sums` are kTileCols columns of rows that have kPanelCols.
template <Engine kEngine, size_t kRows>
[[gnu::noinline]] void multiply_squares(const float* staged, const float* right, size_t steps, float* sums) {
  float32x4_t squares[kRows / 2][kSquaresAcross];
#pragma GCC unroll 24
  for (size_t at = 0; at < kRows / 2 * kSquaresAcross; ++at) {
    squares[at / kSquaresAcross][at % kSquaresAcross] = vdupq_n_f32(0);
  }
  for (const float* end = right + steps * 2 * kPanelCols; right != end; right += 2 * kPanelCols) {
    float32x4_t cols[kSquaresAcross];
#pragma GCC unroll 2
    for (size_t j = 0; j < kSquaresAcross; j += 2) {
      const float32x4_t earlier = vld1q_f32(right + 2 * j);
      const float32x4_t later = vld1q_f32(right + kPanelCols + 2 * j);
      cols[j] = vzip1q_f32(earlier, later);
      cols[j + 1] = vzip2q_f32(earlier, later);
    }
#pragma GCC unroll 6
    for (size_t i = 0; i < kRows / 2; ++i, staged += 4) {
      const float32x4_t rows = vld1q_f32(staged);
#pragma GCC unroll 4
      for (size_t j = 0; j < kSquaresAcross; ++j) add_square<kEngine>(rows, cols[j], squares[i][j]);
    }
  }
#pragma GCC unroll 6
  for (size_t i = 0; i < kRows / 2; ++i) {
#pragma GCC unroll 2
    for (size_t j = 0; j < kSquaresAcross; j += 2) {
      vst1q_f32(sums + 2 * i * kPanelCols + 2 * j, lower_halves(squares[i][j], squares[i][j + 1]));
      vst1q_f32(sums + (2 * i + 1) * kPanelCols + 2 * j, upper_halves(squares[i][j], squares[i][j + 1]));
    }
  }
}

template <Engine kEngine, size_t kRows>
void multiply_strip(LeftWords left, ConstMatrix right, Prefetcher::Runs runs, float* sums) {
  alignas(64) std::array<float, kRows * kMostStagedWords> staged;
  stage_strip<kRows>(left, right.rows / 2, staged.data());
  const size_t each = ceil_div(runs.size(), kPanelCols / kTileCols);
  for (size_t col = 0; col < right.cols; col += kTileCols) {
    for (size_t run = 0; run < each && !runs.empty(); ++run, runs = runs.subspan(1)) {
      for (size_t line = 0; line < Prefetcher::kRunLines; ++line) {
        __builtin_prefetch(runs.front() + line * Prefetcher::kLine, 0, 2);
      }
    }
    multiply_squares<kEngine, kRows>(staged.data(), right.data + col, right.rows / 2, sums + col);
  }
}

/// Hands `finish` the sums of each strip over the whole steps of `right`, and returns how many rows that made.
template <Engine kEngine, typename Finish>
size_t for_strips(LeftWords left, size_t rows, ConstMatrix right, AnyMatrix upcoming, const Finish& finish) {
  rows = right.rows > kMostStagedWords ? 0 : rows / kStripGrain * kStripGrain;
  if (rows == 0) return 0;
  Prefetcher prefetcher(upcoming, ceil_div(rows, kStripRows));
  alignas(64) std::array<float, kStripRows * kPanelCols> sums;
  for (size_t row = 0; row < rows; row += kStripRows) {
    const Range strip = run_from(row, kStripRows, rows);
    prefetcher.next_turn();
    constexpr std::array kByRows{multiply_strip<kEngine, 4>, multiply_strip<kEngine, 8>, multiply_strip<kEngine, 12>};
    kByRows[strip.size() / kStripGrain - 1](left.from_row(row), right, prefetcher.runs(), sums.data());
    finish(strip, Matrix{sums.data(), strip.size(), kPanelCols});
  }
  return rows;
}

void add_last_word(LeftWords left, ConstMatrix panel, Matrix sums) {
  const size_t word = panel.rows - 1;
  for (size_t row = 0; row < sums.rows; ++row) {
    const float32x4_t pair = vld1q_dup_f32(left.from_row(row).data + word * left.word_step);
    for (size_t col = 0; col < panel.cols; col += 4) {
      float32x4_t sum = vld1q_f32(sums.row(row) + col);
      asm(STAGECOACH_ARM_EXTENSIONS "bfdot %0.4s, %1.8h, %2.8h"
          : "+w"(sum)
          : "w"(pair), "w"(vld1q_f32(panel.row(word) + col)));
      vst1q_f32(sums.row(row) + col, sum);
    }
  }
}

template <Engine kEngine>
void exercise_squares(size_t rounds) {
  float32x4_t squares[kStripRows / 2 * kSquaresAcross] = {};
  for (size_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (float32x4_t& square : squares) add_square<kEngine>(vdupq_n_f32(1), vdupq_n_f32(1), square);
  }
}

}  // namespace

size_t multiply_panel_by_matrices(const PanelProduct& product) {
  const Range cols{0, product.c.cols};
  const ConstMatrix panel = product.panel.slice_cols(cols);
  return for_strips<Engine::kBfmmla>(
      product.left, product.c.rows, panel, product.upcoming, [&](Range rows, Matrix sums) {
        if (panel.rows % 2 == 1) add_last_word(product.left.from_row(rows.begin), panel, sums);
        finish_panel(sums, product.epilogue.slice(rows, cols), product.c.slice_rows(rows));
      });
}

void multiply_band_by_squares(const BandProduct& product) {
  const size_t made =
      for_strips<Engine::kI8mm>({product.left.words, product.left.stride()}, product.sums.rows,
                                product.band.slice_rows({kBandHeadRows, product.band.rows}), product.upcoming,
                                [&](Range rows, Matrix integers) { scale_band(integers, product.slice_rows(rows)); });
  if (made < product.sums.rows) multiply_band(product.slice_rows({made, product.sums.rows}));
}

double exercise_matrices(Engine engine, size_t rounds) {
  if (!can_run(engine)) return 0;
  const bool codes = engine == Engine::kI8mm;
  (codes ? exercise_squares<Engine::kI8mm> : exercise_squares<Engine::kBfmmla>)(rounds);
  return static_cast<double>(rounds * kStripRows * kTileCols * 2 * (codes ? 8 : 4));
}

}  // namespace stagecoach
