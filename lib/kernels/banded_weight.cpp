#include "kernels/banded_weight.h"

namespace stagecoach {

void BandedWeight::fill(const Threads& threads, Factor weight, std::span<const float> balance) {
  const size_t panels = ceil_div(weight.cols(), kPanelCols);
  const size_t bands = band_count(depth_);
  threads.for_ranges(panels * bands, 1, [&](Range tasks) {
    for (size_t task = tasks.begin; task < tasks.end; ++task) {
      // In the order in which the weight is stored.
      const size_t col = (weight.transposed ? task / bands : task % panels) * kPanelCols;
      const size_t band = weight.transposed ? task % bands : task / panels;
      const Range depth = band_elements(band, depth_);
      round_right(weight.slice(depth, run_from(col, kPanelCols, weight.cols())), balance_at(balance, depth),
                  words_.matrix().slice_rows(rows_of(col, band)));
    }
  });
}

}  // namespace stagecoach
