#include "kernels/convolution.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/convolution.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// y = the sum of the rows of a * b.
void sum_products(ConstMatrix a, const float* b, std::ptrdiff_t b_step, float* y) {
  for_vectors(a.cols, [&](auto v) HWY_ATTR {
    Vec sum = splat(0);
    for (size_t row = 0; row < a.rows; ++row) {
      sum = hn::MulAdd(v.load(a.row(row)), v.load(b + static_cast<std::ptrdiff_t>(row) * b_step), sum);
    }
    v.store(sum, y);
  });
}

void add_tap_gradients(ConstMatrix x, ConstMatrix grad_y, Matrix grad_taps) {
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t back = 0; back < std::min(grad_taps.rows, row + 1); ++back) {
      float* sum = grad_taps.row(grad_taps.rows - 1 - back);
      for_vectors(x.cols, [&](auto v) HWY_ATTR {
        v.store(hn::MulAdd(v.load(grad_y.row(row)), v.load(x.row(row - back)), v.load(sum)), sum);
      });
    }
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(sum_products);
HWY_EXPORT(add_tap_gradients);

void convolve(const Threads& threads, Sequences sequences, ConstMatrix taps, ConstMatrix x, Matrix y,
              std::span<const ConstMatrix> histories) {
  threads.for_ranges(x.rows, 4, [&](Range mine) {
    for (size_t row = mine.begin; row < mine.end; ++row) {
      const size_t index = sequences.place(row).sequence - sequences.first;
      const Range rows = sequences.rows(index);
      const ConstMatrix all = histories.empty() ? x.slice_rows(rows) : histories[index];
      const size_t end = all.rows - (rows.end - row) + 1;
      const size_t count = std::min(end, taps.rows);
      HWY_DYNAMIC_DISPATCH(sum_products)
      (all.slice_rows({end - count, end}), taps.row(taps.rows - count), static_cast<std::ptrdiff_t>(taps.stride),
       y.row(row));
    }
  });
}

void convolve_backward(const Threads& threads, Sequences sequences, ConstMatrix taps, ConstMatrix grad_y, Matrix x,
                       Matrix grad_taps) {
  threads.for_ranges(grad_taps.empty() ? 0 : x.cols, 16, [&](Range cols) {
    for (size_t tap = 0; tap < taps.rows; ++tap) std::fill_n(grad_taps.row(tap) + cols.begin, cols.size(), 0.0F);
    for (size_t index = 0; index < sequences.count(); ++index) {
      const Range rows = sequences.rows(index);
      HWY_DYNAMIC_DISPATCH(add_tap_gradients)
      (x.slice_rows(rows).slice_cols(cols), grad_y.slice_rows(rows).slice_cols(cols), grad_taps.slice_cols(cols));
    }
  });
  threads.for_ranges(x.rows, 4, [&](Range mine) {
    for (size_t row = mine.begin; row < mine.end; ++row) {
      const size_t end = sequences.rows(sequences.place(row).sequence - sequences.first).end;
      HWY_DYNAMIC_DISPATCH(sum_products)
      (grad_y.slice_rows(run_from(row, taps.rows, end)), taps.row(taps.rows - 1),
       -static_cast<std::ptrdiff_t>(taps.stride), x.row(row));
    }
  });
}

}  // namespace stagecoach
#endif
