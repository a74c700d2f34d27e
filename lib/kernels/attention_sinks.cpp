#include "kernels/attention_sinks.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_sinks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

void sink_rows(std::span<const float> sinks, Matrix attended, Matrix log_sums) {
  const size_t dim = attended.cols / sinks.size();
  for (size_t row = 0; row < attended.rows; ++row) {
    for (size_t head = 0; head < sinks.size(); ++head) {
      float& log_sum = log_sums.row(head)[row];
      const float most = std::max(log_sum, sinks[head]);
      const float keys = std::exp(log_sum - most);
      const float all = keys + std::exp(sinks[head] - most);
      scale_row(attended.row(row) + head * dim, dim, keys / all);
      log_sum = most + std::log(all);
    }
  }
}

float sink_gradient(float sink, ConstMatrix attended, const float* log_sums, ConstMatrix grad_attended) {
  float sum = 0;
  for (size_t row = 0; row < attended.rows; ++row) {
    sum -= std::exp(sink - log_sums[row]) * dot(grad_attended.row(row), attended.row(row), attended.cols);
  }
  return sum;
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(sink_rows);
HWY_EXPORT(sink_gradient);

void add_sinks(const Threads& threads, std::span<const float> sinks, Matrix attended, Matrix log_sums) {
  threads.for_ranges(attended.rows, 16, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(sink_rows)(sinks, attended.slice_rows(rows), log_sums.slice_cols(rows));
  });
}

void add_sink_gradients(const Threads& threads, std::span<const float> sinks, ConstMatrix attended,
                        ConstMatrix log_sums, ConstMatrix grad_attended, std::span<float> grad_sinks) {
  threads.for_each(sinks.size(), [&](size_t head, size_t /*thread*/) {
    const Range cols = share(attended.cols, sinks.size(), head);
    grad_sinks[head] += HWY_DYNAMIC_DISPATCH(sink_gradient)(sinks[head], attended.slice_cols(cols), log_sums.row(head),
                                                            grad_attended.slice_cols(cols));
  });
}

}  // namespace stagecoach
#endif
