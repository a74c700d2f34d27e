#include "kernels/loss.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loss.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

float cross_entropy_row(float* logits, size_t count, Token label, float scale) {
  const float chosen = logits[label];
  const auto [maximum, sum] = exponentiate(logits, count);
  const Vec factor = splat(scale / sum);
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Mul(v.load(logits), factor), logits); });
  logits[label] -= scale;
  return (chosen - maximum) - std::log(sum);
}

HWY_INLINE Vec capped(Vec x, float cap) { return hn::Mul(tanh_of(hn::Mul(x, splat(1 / cap))), splat(cap)); }

void cap_row(float* x, size_t count, float cap) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(capped(v.load(x), cap), x); });
}

/// The gradient needs the capped logits, so their exponentials are made twice.
float capped_cross_entropy_row(float* logits, size_t count, Token label, float scale, float cap) {
  cap_row(logits, count, cap);
  const float chosen = logits[label];
  Vec most = splat(kLowest);
  for_vectors(count, [&](auto v) HWY_ATTR { most = hn::Max(most, v.load(logits, kLowest)); });
  const float maximum = max_of(most);
  const auto power = [&](auto v) HWY_ATTR { return exponential(hn::Sub(v.load(logits, kLowest), splat(maximum))); };
  Vec sums = splat(0);
  for_vectors(count, [&](auto v) HWY_ATTR { sums = hn::Add(sums, power(v)); });
  const float sum = sum_of(sums);
  const auto slope = [&](Vec x) HWY_ATTR { return hn::NegMulAdd(hn::Mul(x, x), splat(1 / (cap * cap)), splat(1)); };
  for_vectors(count, [&](auto v) HWY_ATTR {
    v.store(hn::Mul(hn::Mul(power(v), splat(scale / sum)), slope(v.load(logits))), logits);
  });
  logits[label] -= scale * hn::GetLane(slope(splat(chosen)));
  return (chosen - maximum) - std::log(sum);
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(cross_entropy_row);
HWY_EXPORT(capped_cross_entropy_row);
HWY_EXPORT(cap_row);

void cap_softly(std::span<float> x, float cap) { HWY_DYNAMIC_DISPATCH(cap_row)(x.data(), x.size(), cap); }

void cross_entropy(const Threads& threads, Matrix logits, std::span<const Token> labels, std::span<const float> weights,
                   std::span<float> log_probs, float soft_cap) {
  threads.for_ranges(logits.rows, 1, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      log_probs[row] = soft_cap > 0 ? HWY_DYNAMIC_DISPATCH(capped_cross_entropy_row)(
                                          logits.row(row), logits.cols, labels[row], weights[row], soft_cap)
                                    : HWY_DYNAMIC_DISPATCH(cross_entropy_row)(logits.row(row), logits.cols, labels[row],
                                                                              weights[row]);
    }
  });
}

}  // namespace stagecoach
#endif
