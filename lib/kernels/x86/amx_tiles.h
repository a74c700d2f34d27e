#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/x86/amx.h"

namespace stagecoach {

/// `multiply_panel` for bfloat16 on a unit of eight *tiles*, each of up to 16 rows of 16 words. It sums a square of
/// 32 rows by 32 columns at a time, in *steps* of 16 words:
///
///                 tile 6   tile 7      the panel
///      tile 4     tile 0   tile 1
///      tile 5     tile 2   tile 3
///     the left factor
///
/// `Unit` has AMX's instructions, or in tests an imitation. Strides count floats.
///
///     set_rows(upper, lower)          the rows of tiles 0, 1 and 4, and of 2, 3 and 5
///     zero<T>(), load<T>(from, stride), store<T>(to, stride)
///     stream<T>(from, stride)         a load that the nearest cache need not keep
///     add_product<C, A, B>()          C += A B
template <typename Unit>
class TileProduct {
 public:
  static constexpr size_t kSquare = kAmxSquare;
  static constexpr size_t kSide = kSquare / 2;
  /// A left factor whose words do not follow each other may have so many.
  static constexpr size_t kMostStagedWords = 2 * kSide;

  TileProduct(Unit& unit, const PanelProduct& product)
      : unit_(unit),
        product_(product),
        words_(product.panel.rows),
        whole_words_(words_ - words_ % kSide),
        steps_(ceil_div(words_, kSide)),
        staged_from_(product.left.by_steps         ? words_
                     : product.left.word_step == 1 ? whole_words_
                                                   : 0),
        upcoming_(product.upcoming, ceil_div(product.c.rows, kSquare) * ceil_div(product.c.cols, kSquare) * steps_) {
    if (whole_words_ == words_) return;
    const ConstMatrix last = product.panel.slice_rows({whole_words_, words_});
    std::fill(std::copy_n(last.data, last.rows * kPanelCols, panel_end_.begin()), panel_end_.end(), 0.0F);
  }

  void run() {
    for (size_t row = 0; row < product_.c.rows; row += kSquare) {
      const Range rows = run_from(row, kSquare, product_.c.rows);
      unit_.set_rows(std::min(rows.size(), kSide), rows.size() > kSide ? rows.size() - kSide : kSide);
      if (staged_from_ < words_) stage(rows);
      for (size_t col = 0; col < product_.c.cols; col += kSquare) {
        const Range cols = run_from(col, kSquare, product_.c.cols);
        if (rows.size() > kSide) {
          cols.size() > kSide ? sum_square<true, true>(rows, cols) : sum_square<true, false>(rows, cols);
        } else {
          cols.size() > kSide ? sum_square<false, true>(rows, cols) : sum_square<false, false>(rows, cols);
        }
      }
    }
  }

 private:
  static constexpr size_t kLine = 64;

  /// Brings some memory to the second-level cache, an equal part in each of so many steps.
  class Fetcher {
   public:
    Fetcher(AnyMatrix memory, size_t steps)
        : at_(memory.data),
          row_bytes_(round_up(memory.cols * size_of(memory.dtype), kLine)),
          stride_(memory.stride * size_of(memory.dtype)),
          left_(memory.rows * row_bytes_ / kLine),
          each_(std::min(kMostInStep, ceil_div(left_, std::max<size_t>(steps, 1)))) {}

    void step() {
      for (size_t count = std::min(each_, left_); count > 0; --count, --left_) {
        __builtin_prefetch(at_ + offset_, 0, 2);
        if ((offset_ += kLine) == row_bytes_) offset_ = 0, at_ += stride_;
      }
    }

   private:
    static constexpr size_t kMostInStep = 32;
    const std::byte* at_;
    size_t offset_ = 0;
    size_t row_bytes_;
    size_t stride_;
    size_t left_;
    size_t each_;
  };

  /// Copies the words that a tile cannot read where they lie, with zeros to the end of their step.
  void stage(Range rows) {
    const LeftWords& left = product_.left;
    const Matrix staged{staged_.data(), rows.size(), words_ - staged_from_, kMostStagedWords};
    if (rows.begin == 0) staged_.fill(0);
    if (left.word_step != 1) {
      return transpose_words({left.data + rows.begin, words_, rows.size(), left.word_step}, staged);
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      std::copy_n(left.data + (rows.begin + row) * left.row_step + staged_from_, staged.cols, staged.row(row));
    }
  }

  /// Of `all`, which is empty or has the shape of c.
  Fetcher next_square(AnyMatrix all, Range rows, Range cols) const {
    if (cols.end == product_.c.cols) rows.begin = rows.end, cols.end = 0;
    if (all.empty() || !product_.prefetch) return {{}, 1};
    return {all.slice_rows(run_from(rows.begin, kSquare, all.rows)).slice_cols(run_from(cols.end, kSquare, all.cols)),
            steps_};
  }

  /// Calls `visit<tile>(its first element)` for the tiles that hold a square's sums.
  template <bool kTall, bool kWide, typename Float, typename Visit>
  static void for_sums(MatrixView<Float> square, const Visit& visit) {
    visit.template operator()<0>(square.data);
    if constexpr (kWide) visit.template operator()<1>(square.data + kSide);
    if constexpr (kTall) visit.template operator()<2>(square.row(kSide));
    if constexpr (kTall && kWide) visit.template operator()<3>(square.row(kSide) + kSide);
  }

  /// A packed left factor goes with a panel that is too large for the nearest cache.
  template <bool kTall, bool kWide>
  void add_step(const float* left, size_t stride, const float* right, bool streams) {
    unit_.template load<4>(left, stride);
    streams ? unit_.template stream<6>(right, kPanelCols) : unit_.template load<6>(right, kPanelCols);
    unit_.template add_product<0, 4, 6>();
    if constexpr (kWide) {
      streams ? unit_.template stream<7>(right + kSide, kPanelCols) : unit_.template load<7>(right + kSide, kPanelCols);
      unit_.template add_product<1, 4, 7>();
    }
    if constexpr (kTall) {
      unit_.template load<5>(left + kSide * stride, stride);
      unit_.template add_product<2, 5, 6>();
    }
    if constexpr (kTall && kWide) unit_.template add_product<3, 5, 7>();
  }

  /// Its values are copies, since the unit's instructions make the compiler read all memory again.
  template <bool kTall, bool kWide>
  void add_steps(Range rows, Range cols) {
    const LeftWords left = product_.left;
    const float* strip = left.data + rows.begin * left.row_step;
    const float* panel = product_.panel.data + cols.begin;
    const auto [words, whole_words, staged_from] = std::array{words_, whole_words_, staged_from_};
    const AnyMatrix residual = product_.epilogue.residual;
    Fetcher upcoming = upcoming_;
    Fetcher results = next_square(product_.c, rows, cols);
    Fetcher residuals = next_square(residual.data == product_.c.data ? AnyMatrix() : residual, rows, cols);
    for (size_t word = 0; word < words; word += kSide) {
      const float* right = word < whole_words ? panel + word * kPanelCols : &panel_end_[cols.begin];
      if (left.by_steps) {
        add_step<kTall, kWide>(strip + word * kSquare, kSide, right, true);
      } else if (word < staged_from) {
        add_step<kTall, kWide>(strip + word, left.row_step, right, false);
      } else {
        add_step<kTall, kWide>(&staged_[word - staged_from], kMostStagedWords, right, false);
      }
      upcoming.step();
      results.step();
      residuals.step();
    }
    upcoming_ = upcoming;
  }

  template <bool kTall, bool kWide>
  void sum_square(Range rows, Range cols) {
    const AnyOutput c = product_.c.slice_rows(rows).slice_cols(cols);
    Epilogue epilogue = product_.epilogue.slice(rows, cols);
    const Matrix apart{sums_.data(), kSquare, kSquare};
    // Whole tiles of floats start from the residual, and go to c, with no pass over them.
    const bool plain = epilogue.scale == 1 && cols.size() % kSide == 0;
    if (plain && !epilogue.residual.empty() && epilogue.residual.dtype == Dtype::kF32) {
      const ConstMatrix start = std::exchange(epilogue.residual, {}).floats();
      for_sums<kTall, kWide>(start,
                             [&]<int kTile>(const float* from) { unit_.template load<kTile>(from, start.stride); });
    } else {
      for_sums<kTall, kWide>(apart, [&]<int kTile>(float* /*unused*/) { unit_.template zero<kTile>(); });
    }

    add_steps<kTall, kWide>(rows, cols);
    const bool finished = plain && c.dtype == Dtype::kF32 && epilogue.residual.empty() && epilogue.bias.empty();
    const Matrix to = finished ? c.floats() : apart;
    for_sums<kTall, kWide>(to, [&]<int kTile>(float* into) { unit_.template store<kTile>(into, to.stride); });
    if (!finished) finish_panel(apart, epilogue, c);
  }

  Unit& unit_;
  const PanelProduct& product_;
  size_t words_;
  size_t whole_words_;
  size_t steps_;
  size_t staged_from_;
  Fetcher upcoming_;
  alignas(kLine) std::array<float, kSide * kPanelCols> panel_end_;
  alignas(kLine) std::array<float, kSquare * kMostStagedWords> staged_;
  alignas(kLine) std::array<float, kSquare * kSquare> sums_;
};

}  // namespace stagecoach
