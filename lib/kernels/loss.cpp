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

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(cross_entropy_row);

void cross_entropy(const Threads& threads, Matrix logits, std::span<const Token> labels, std::span<const float> weights,
                   std::span<float> log_probs) {
  threads.for_ranges(logits.rows, 1, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      log_probs[row] = HWY_DYNAMIC_DISPATCH(cross_entropy_row)(logits.row(row), logits.cols, labels[row], weights[row]);
    }
  });
}

}  // namespace stagecoach
#endif
