#pragma once

#include "kernels/band.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// The right factor of a product in 8 bits, [depth, cols], held as panels of bands. It is rotated along the summed
/// dimension, so a weight needs one for its forward product and another for its input gradient.
class BandedWeight {
 public:
  BandedWeight() = default;
  /// The bands are unset until `fill`.
  BandedWeight(size_t depth, size_t cols, BufferPool* pool)
      : depth_(depth), words_({ceil_div(cols, kPanelCols) * band_rows(depth), kPanelCols}, pool) {}

  static size_t bytes_for(size_t depth, size_t cols) {
    return float_bytes(band_rows(depth), round_up(cols, kPanelCols));
  }

  void fill(const Threads& threads, Factor weight, std::span<const float> balance = {});

  bool empty() const { return words_.empty(); }
  /// Of the panel that has column `col`.
  ConstMatrix band(size_t col, size_t index) const { return words_.matrix().slice_rows(rows_of(col, index)); }

 private:
  Range rows_of(size_t col, size_t band) const {
    const size_t first = col / kPanelCols * band_rows(depth_) + band * band_rows(kBandDepth);
    return {first, first + band_rows(band_elements(band, depth_).size())};
  }

  size_t depth_ = 0;
  /// [panels * band_rows, kPanelCols]
  Tensor words_;
};

}  // namespace stagecoach
