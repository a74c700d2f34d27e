#pragma once

#include "kernels/band.h"
#include "kernels/panel_product.h"

namespace stagecoach {

/// One band's part of up to kPanelCols columns of a product in 8 bits. Its integer sum is exact as a float. That is
/// multiplied by the column's scale and then by the row's, and added to the earlier bands' parts, with nothing fused.
/// So every engine gives the same bits.
struct BandProduct {
  LeftBand left;
  /// As `round_right` makes it.
  ConstMatrix band;
  /// [rows, kPanelCols], with no gap between rows: the sums between bands.
  Matrix sums;
  bool first = true;
  /// Empty until the last band.
  AnyOutput c{};
  Epilogue epilogue{};
  /// It is fetched meanwhile.
  AnyMatrix upcoming{};

  /// Only the first rows fetch what is upcoming.
  BandProduct slice_rows(Range rows) const {
    return {left.from_row(rows.begin),
            band,
            sums.slice_rows(rows),
            first,
            c.empty() ? c : c.slice_rows(rows),
            epilogue.slice(rows, {0, c.cols}),
            rows.begin == 0 ? upcoming : AnyMatrix()};
  }
};

/// With kWideCodes for a wide left factor, and otherwise kVnni or kSdot.
void multiply_band(const BandProduct& product);

/// The same, given the int32 sums of the codes' products, [rows, kPanelCols].
void scale_band(ConstMatrix integers, const BandProduct& product);

/// As `exercise_engine`.
double exercise_codes(Engine engine, size_t rounds);

}  // namespace stagecoach
