#include "kernels/gate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

void gate_row(Gating gating, size_t count, const float* x, const float* gate, float* y) {
  for_vectors(count, [&](auto v) HWY_ATTR {
    const Vec weight = gating == Gating::kIdentity ? v.load(gate) : sigmoid_of(v.load(gate));
    v.store(hn::Mul(v.load(x), gating == Gating::kSilu ? hn::Mul(weight, v.load(gate)) : weight), y);
  });
}

void ungate_row(Gating gating, size_t count, const float* x, const float* gate, float* grad, float* grad_gate) {
  const bool silu = gating == Gating::kSilu;
  for_vectors(count, [&](auto v) HWY_ATTR {
    const Vec z = v.load(gate);
    const Vec weight = gating == Gating::kIdentity ? z : sigmoid_of(z);
    const Vec slope = gating == Gating::kIdentity ? splat(1) : hn::NegMulAdd(weight, weight, weight);
    v.store(hn::Mul(hn::Mul(v.load(grad), v.load(x)), silu ? hn::MulAdd(z, slope, weight) : slope), grad_gate);
    v.store(hn::Mul(v.load(grad), silu ? hn::Mul(weight, z) : weight), grad);
  });
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(gate_row);
HWY_EXPORT(ungate_row);

void gate_forward(const Threads& threads, Gating gating, ConstMatrix x, ConstMatrix gate, Matrix y) {
  threads.for_ranges(x.rows, 4, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      HWY_DYNAMIC_DISPATCH(gate_row)(gating, x.cols, x.row(row), gate.row(row), y.row(row));
    }
  });
}

void gate_backward(const Threads& threads, Gating gating, ConstMatrix x, ConstMatrix gate, Matrix grad,
                   Matrix grad_gate) {
  threads.for_ranges(x.rows, 4, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      HWY_DYNAMIC_DISPATCH(ungate_row)(gating, x.cols, x.row(row), gate.row(row), grad.row(row), grad_gate.row(row));
    }
  });
}

}  // namespace stagecoach
#endif
