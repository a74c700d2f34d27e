#pragma once

#include <span>

#include "kernels/panel.h"

namespace stagecoach {

/// What happens to a tile of a product before it leaves the registers:
/// c = scale * a b + residual + bias, rounded to c's type. Either term may be empty, and `residual` may be c.
struct Epilogue {
  AnyMatrix residual{};
  std::span<const float> bias{};
  float scale = 1;

  Epilogue slice(Range rows, Range cols) const {
    return {residual.empty() ? residual : residual.slice_rows(rows).slice_cols(cols),
            bias.empty() ? bias : bias.subspan(cols.begin, cols.size()), scale};
  }
};

/// The words of a left factor, with any distance between rows and between words, so that it can be a transpose.
struct LeftWords {
  const float* data = nullptr;
  size_t row_step = 0;
  size_t word_step = 1;
  /// Only for AMX: each strip of its rows is as `order_by_steps` leaves it.
  bool by_steps = false;

  static LeftWords rows_of(ConstMatrix words) { return {words.data, words.stride, 1}; }
  static LeftWords steps_of(ConstMatrix words) { return {words.data, words.stride, 1, true}; }
  static LeftWords columns_of(ConstMatrix words) { return {words.data, 1, words.stride}; }

  LeftWords from_row(size_t row) const { return {data + row * row_step, row_step, word_step, by_steps}; }
};

/// Up to kPanelCols columns of a product. Each element is one chain of sums over the words, in ascending order.
struct PanelProduct {
  /// oneDNN's products are not made here, so it stands for kDotPairs.
  Engine engine = Engine::kFloats;
  LeftWords left;
  /// [words, kPanelCols]
  ConstMatrix panel;
  AnyOutput c;
  Epilogue epilogue{};
  /// Under kFloats: the panel holds bfloat16 pairs, each of which meets two floats of `left`.
  bool paired_panel = false;
  /// Whether c may lie outside the caches. If so, it is fetched meanwhile, as `upcoming` always is.
  bool prefetch = false;
  AnyMatrix upcoming{};
};

void multiply_panel(const PanelProduct& product);

/// The epilogue alone. `sums` is at least as large as c.
void finish_panel(ConstMatrix sums, const Epilogue& epilogue, AnyOutput c);

/// Runs the engine's multiplications on registers alone, and returns their count of operations.
double exercise_engine(Engine engine, size_t rounds);

}  // namespace stagecoach
