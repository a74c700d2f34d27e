#include "kernels/norm.h"

#include <cmath>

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

void normalize_row(const NormWeights& weights, const float* x, float* statistics, float* y) {
  const size_t width = weights.gain.size();
  const float* bias = weights.bias.data();
  Vec sum = splat(0);
  if (weights.centres) for_vectors(width, [&](auto v) HWY_ATTR { sum = hn::Add(sum, v.load(x)); });
  const float mean = sum_of(sum) / static_cast<float>(width);
  Vec squares = splat(0);
  for_vectors(width, [&](auto v) HWY_ATTR {
    const Vec centred = hn::Sub(v.load(x, mean), splat(mean));
    squares = hn::MulAdd(centred, centred, squares);
  });
  const float mine[] = {mean, 1 / std::sqrt(sum_of(squares) / static_cast<float>(width) + weights.epsilon)};
  for_vectors(width, [&](auto v) HWY_ATTR {
    v.store(hn::MulAdd(normalized(v, x, mine), hn::Add(v.load(weights.gain.data()), splat(weights.offset)),
                       bias ? v.load(bias) : splat(0)),
            y);
  });
  std::ranges::copy(mine, statistics);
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

HWY_EXPORT(normalize_row);
HWY_EXPORT(add_weight_gradients);
HWY_EXPORT(input_gradient_row);

void norm_forward(const Threads& threads, NormWeights weights, ConstMatrix x, Matrix statistics, Matrix y) {
  const size_t width = weights.gain.size();
  threads.for_ranges(x.rows, 4, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      for (size_t col = 0; col < x.cols; col += width) {
        float* own = statistics.row(row) + col / width * kNormStatistics;
        HWY_DYNAMIC_DISPATCH(normalize_row)(weights, x.row(row) + col, own, y.row(row) + col);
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
