#include "kernels/norm.h"

#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

template <typename Vector>
HWY_INLINE Vec normalized(Vector v, const float* x, const float* statistics) {
  return hn::Mul(hn::Sub(v.load(x, statistics[0]), splat(statistics[0])), splat(statistics[1]));
}

/// Each pass waits for its own chain of sums, so a few rows take it together.
template <size_t kRows, typename Element>
HWY_FLATTEN void normalize_some(const NormWeights& weights, ConstMatrix x, Matrix statistics, AnyOutput y) {
  const auto each_row = [](const auto& body) HWY_ATTR {
#pragma GCC unroll 4
    for (size_t row = 0; row < kRows; ++row) body(row);
  };
  const auto width = static_cast<float>(x.cols);
  const float* bias = weights.bias.data();
  Vec sums[kRows];
  float own[kRows][kNormStatistics];
  each_row([&](size_t row) HWY_ATTR { sums[row] = splat(0); });
  for_vectors(weights.centres ? x.cols : 0, [&](auto v) HWY_ATTR {
    each_row([&](size_t row) HWY_ATTR { sums[row] = hn::Add(sums[row], v.load(x.row(row))); });
  });
  each_row([&](size_t row) HWY_ATTR { own[row][0] = sum_of(std::exchange(sums[row], splat(0))) / width; });
  for_vectors(x.cols, [&](auto v) HWY_ATTR {
    each_row([&](size_t row) HWY_ATTR {
      const Vec centred = hn::Sub(v.load(x.row(row), own[row][0]), splat(own[row][0]));
      sums[row] = hn::MulAdd(centred, centred, sums[row]);
    });
  });
  each_row([&](size_t row) HWY_ATTR { own[row][1] = 1 / std::sqrt(sum_of(sums[row]) / width + weights.epsilon); });
  for_vectors(x.cols, [&](auto v) HWY_ATTR {
    const Vec gain = hn::Add(v.load(weights.gain.data()), splat(weights.offset));
    const Vec shift = bias ? v.load(bias) : splat(0);
    each_row([&](size_t row) HWY_ATTR {
      v.store(hn::MulAdd(normalized(v, x.row(row), own[row]), gain, shift), reinterpret_cast<Element*>(y.row(row)));
    });
  });
  each_row([&](size_t row) HWY_ATTR { std::ranges::copy(own[row], statistics.row(row)); });
}

void normalize(const NormWeights& weights, ConstMatrix x, Matrix statistics, AnyOutput y) {
  with_element(y.dtype, [&]<typename Element>() HWY_ATTR {
    for (size_t row = 0; row < x.rows;) {
      const Range rows{row, row + (row + 4 <= x.rows ? 4 : 1)};
      (rows.size() == 4 ? normalize_some<4, Element> : normalize_some<1, Element>)(weights, x.slice_rows(rows),
                                                                                   statistics.slice_rows(rows),
                                                                                   y.slice_rows(rows));
      row = rows.end;
    }
  });
}

void add_weight_gradients(ConstMatrix x, ConstMatrix statistics, ConstMatrix grad, float* gain, float* bias) {
  for (size_t row = 0; row < x.rows; ++row) {
    const float mine[] = {statistics.row(row)[0], statistics.row(row)[1]};
    for_vectors(x.cols, [&](auto v) HWY_ATTR {
      const Vec dy = v.load(grad.row(row));
      v.store(hn::MulAdd(dy, normalized(v, x.row(row), mine), v.load(gain)), gain);
      if (bias) v.store(hn::Add(dy, v.load(bias)), bias);
    });
  }
}

void input_gradient_row(const NormWeights& weights, const float* x, const float* statistics, const float* residual,
                        float* grad) {
  const size_t width = weights.gain.size();
  const auto gain = [&](auto v) HWY_ATTR { return hn::Add(v.load(weights.gain.data()), splat(weights.offset)); };
  const float mine[] = {statistics[0], statistics[1]};
  Vec sum = splat(0);
  Vec along = splat(0);
  for_vectors(width, [&](auto v) HWY_ATTR {
    const Vec scaled = hn::Mul(v.load(grad), gain(v));
    sum = hn::Add(sum, scaled);
    along = hn::MulAdd(scaled, normalized(v, x, mine), along);
  });
  const Vec mean = splat(weights.centres ? sum_of(sum) / static_cast<float>(width) : 0);
  const Vec mean_along = splat(sum_of(along) / static_cast<float>(width));
  for_vectors(width, [&](auto v) HWY_ATTR {
    const Vec across = hn::NegMulAdd(normalized(v, x, mine), mean_along, hn::MulSub(v.load(grad), gain(v), mean));
    v.store(hn::MulAdd(across, splat(mine[1]), residual ? v.load(residual) : splat(0)), grad);
  });
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(normalize);
HWY_EXPORT(add_weight_gradients);
HWY_EXPORT(input_gradient_row);

void norm_forward(const Threads& threads, NormWeights weights, ConstMatrix x, Matrix statistics, AnyOutput y) {
  const size_t groups = x.cols / weights.gain.size();
  threads.for_ranges(x.rows, 4, [&](Range mine) {
    for (size_t row = mine.begin; row < mine.end; row += 4) {
      const Range rows = run_from(row, 4, mine.end);
      for (size_t group = 0; group < groups; ++group) {
        const auto part = [&](auto all) { return all.slice_rows(rows).slice_cols(share(all.cols, groups, group)); };
        HWY_DYNAMIC_DISPATCH(normalize)(weights, part(x), part(statistics), part(y));
      }
    }
  });
}

void norm_backward(const Threads& threads, NormWeights weights, ConstMatrix x, ConstMatrix statistics,
                   ConstMatrix residual, Matrix grad, NormGradients gradients) {
  const size_t width = weights.gain.size();
  threads.for_ranges(gradients.gain.size(), 16, [&](Range mine) {
    for (size_t col = mine.begin; col < mine.end;) {
      const size_t group = col / width;
      const Range cols{col, std::min((group + 1) * width, mine.end)};
      const ConstMatrix own = statistics.slice_cols({group * kNormStatistics, (group + 1) * kNormStatistics});
      float* bias = gradients.bias.empty() ? nullptr : &gradients.bias[col];
      HWY_DYNAMIC_DISPATCH(add_weight_gradients)
      (x.slice_cols(cols), own, grad.slice_cols(cols), &gradients.gain[col], bias);
      col = cols.end;
    }
  });
  threads.for_ranges(x.rows, 4, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      for (size_t col = 0; col < x.cols; col += width) {
        const float* own = statistics.row(row) + col / width * kNormStatistics;
        const float* extra = residual.empty() ? nullptr : residual.row(row) + col;
        HWY_DYNAMIC_DISPATCH(input_gradient_row)(weights, x.row(row) + col, own, extra, grad.row(row) + col);
      }
    }
  });
}

}  // namespace stagecoach
#endif
