#include "kernels/loss.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loss.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

void cap_row(float* x, size_t count, float cap) {
  for_vectors(count,
              [&](auto v) HWY_ATTR { v.store(hn::Mul(tanh_of(hn::Mul(v.load(x), splat(1 / cap))), splat(cap)), x); });
}

/// The maximum, and the sum of the exponentials less that.
std::pair<float, float> sum_exponentials(const float* x, size_t count) {
  Vec most = splat(kLowest);
  for_vectors(count, [&](auto v) HWY_ATTR { most = hn::Max(most, v.load(x, kLowest)); });
  const float maximum = max_of(most);
  Vec sums = splat(0);
  for_vectors(count, [&](auto v) HWY_ATTR {
    sums = hn::Add(sums, exponential(hn::Sub(v.load(x, 2 * kLowest), splat(maximum))));
  });
  return {maximum, sum_of(sums)};
}

/// `label` is beyond `count` if another slice has it.
void softmax_gradient_row(float* logits, size_t count, size_t label, const float* totals, float cap) {
  const float weight = totals[SoftmaxTotals::kWeight];
  const Vec maximum = splat(totals[SoftmaxTotals::kMaximum]);
  const Vec factor = splat(weight / totals[SoftmaxTotals::kSum]);
  const auto share = [&](auto v)
                         HWY_ATTR { return hn::Mul(exponential(hn::Sub(v.load(logits, kLowest), maximum)), factor); };
  if (cap == 0) {
    for_vectors(count, [&](auto v) HWY_ATTR { v.store(share(v), logits); });
    if (label < count) logits[label] -= weight;
    return;
  }
  const auto slope = [&](Vec x) HWY_ATTR { return hn::NegMulAdd(hn::Mul(x, x), splat(1 / (cap * cap)), splat(1)); };
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Mul(share(v), slope(v.load(logits))), logits); });
  if (label < count) logits[label] -= weight * hn::GetLane(slope(splat(totals[SoftmaxTotals::kLabelLogit])));
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(cap_row);
HWY_EXPORT(sum_exponentials);
HWY_EXPORT(softmax_gradient_row);

namespace {

/// The label's column, or one beyond the slice.
size_t column_of_label(const LogitSlice& slice, size_t row) {
  const auto label = static_cast<size_t>(slice.labels[row]);
  return label < slice.first_token ? slice.logits.cols : label - slice.first_token;
}

void add_row_to_softmax(std::span<const float> logits, size_t label, float* totals) {
  using enum SoftmaxTotals::Column;
  const auto [maximum, sum] = HWY_DYNAMIC_DISPATCH(sum_exponentials)(logits.data(), logits.size());
  const float before = totals[kMaximum];
  if (label < logits.size()) totals[kLabelLogit] = logits[label];
  if (maximum > before) {
    const bool ties = label < logits.size() && logits[label] == maximum;
    totals[kLabelWins] = ties && std::ranges::count(logits.first(label), maximum) == 0 ? 1 : 0;
    totals[kMaximum] = maximum;
  }
  totals[kSum] = totals[kSum] * std::exp(before - totals[kMaximum]) + sum * std::exp(maximum - totals[kMaximum]);
}

}  // namespace

void SoftmaxTotals::reset(Matrix totals) {
  for (size_t row = 0; row < totals.rows; ++row) {
    std::fill_n(totals.row(row), totals.cols, 0.0F);
    totals.row(row)[kMaximum] = -std::numeric_limits<float>::infinity();
  }
}

float SoftmaxTotals::log_probability(const float* row) {
  return (row[kLabelLogit] - row[kMaximum]) - std::log(row[kSum]);
}

void cap_softly(std::span<float> x, float cap) { HWY_DYNAMIC_DISPATCH(cap_row)(x.data(), x.size(), cap); }

void add_to_softmax(const Threads& threads, const LogitSlice& slice, Matrix totals) {
  threads.for_ranges(slice.logits.rows, 1, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const std::span<float> logits(slice.logits.row(row), slice.logits.cols);
      if (slice.soft_cap > 0) cap_softly(logits, slice.soft_cap);
      add_row_to_softmax(logits, column_of_label(slice, row), totals.row(row));
    }
  });
}

void softmax_gradient(const Threads& threads, const LogitSlice& slice, ConstMatrix totals) {
  threads.for_ranges(slice.logits.rows, 1, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      HWY_DYNAMIC_DISPATCH(softmax_gradient_row)
      (slice.logits.row(row), slice.logits.cols, column_of_label(slice, row), totals.row(row), slice.soft_cap);
    }
  });
}

}  // namespace stagecoach
#endif
