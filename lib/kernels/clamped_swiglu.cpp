#include "kernels/clamped_swiglu.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/clamped_swiglu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

constexpr float kSwigluSharpness = 1.702F;
constexpr size_t kPairsAtOnce = 256;

/// Some of a row's gates and values, apart.
struct PairRun {
  PairRun(const float* pairs, size_t count) {
    for (size_t index = 0; index < count; ++index) {
      gates[index] = pairs[2 * index];
      values[index] = pairs[2 * index + 1];
    }
  }

  float gates[kPairsAtOnce];
  float values[kPairsAtOnce];
};

// These leave a NaN as it is, which `Min` and `Max` need not.
HWY_INLINE Vec below_limit(Vec x) { return hn::IfThenElse(hn::Gt(x, splat(kSwigluLimit)), splat(kSwigluLimit), x); }
HWY_INLINE Vec within_limits(Vec x) { return hn::Neg(below_limit(hn::Neg(below_limit(x)))); }

void swiglu_run(const float* pairs, size_t count, float* y) {
  const PairRun run(pairs, count);
  for_vectors(count, [&](auto v) HWY_ATTR {
    const Vec gate = below_limit(v.load(run.gates));
    const Vec active = hn::Mul(gate, sigmoid_of(hn::Mul(gate, splat(kSwigluSharpness))));
    v.store(hn::Mul(active, hn::Add(within_limits(v.load(run.values)), splat(1))), y);
  });
}

void swiglu_run_backward(float* pairs, size_t count, float* grad_y) {
  PairRun run(pairs, count);
  for_vectors(count, [&](auto v) HWY_ATTR {
    const Vec raw_gate = v.load(run.gates);
    const Vec raw_value = v.load(run.values);
    const Vec gate = below_limit(raw_gate);
    const Vec factor = hn::Add(within_limits(raw_value), splat(1));
    const Vec sharpened = hn::Mul(gate, splat(kSwigluSharpness));
    const Vec weight = sigmoid_of(sharpened);
    const Vec active = hn::Mul(gate, weight);
    const Vec slope = hn::MulAdd(sharpened, hn::NegMulAdd(weight, weight, weight), weight);
    const Vec grad = v.load(grad_y);
    v.store(hn::IfThenZeroElse(hn::Gt(raw_gate, splat(kSwigluLimit)), hn::Mul(hn::Mul(grad, factor), slope)),
            run.gates);
    v.store(hn::IfThenZeroElse(hn::Gt(hn::Abs(raw_value), splat(kSwigluLimit)), hn::Mul(grad, active)), run.values);
    v.store(hn::Mul(active, factor), grad_y);
  });
  for (size_t index = 0; index < count; ++index) {
    pairs[2 * index] = run.gates[index];
    pairs[2 * index + 1] = run.values[index];
  }
}

void swiglu_rows(ConstMatrix x, Matrix y) {
  for (size_t row = 0; row < y.rows; ++row) {
    for (size_t col = 0; col < y.cols; col += kPairsAtOnce) {
      swiglu_run(x.row(row) + 2 * col, std::min(kPairsAtOnce, y.cols - col), y.row(row) + col);
    }
  }
}

void swiglu_rows_backward(Matrix x, Matrix grad_y) {
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t col = 0; col < grad_y.cols; col += kPairsAtOnce) {
      swiglu_run_backward(x.row(row) + 2 * col, std::min(kPairsAtOnce, grad_y.cols - col), grad_y.row(row) + col);
    }
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(swiglu_rows);
HWY_EXPORT(swiglu_rows_backward);

void clamped_swiglu_forward(const Threads& threads, ConstMatrix x, Matrix y) {
  threads.for_ranges(x.rows, 2, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(swiglu_rows)(x.slice_rows(rows), y.slice_rows(rows));
  });
}

void clamped_swiglu_backward(const Threads& threads, Matrix x, Matrix grad_y) {
  threads.for_ranges(x.rows, 2, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(swiglu_rows_backward)(x.slice_rows(rows), grad_y.slice_rows(rows));
  });
}

}  // namespace stagecoach
#endif
