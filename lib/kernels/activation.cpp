#include "kernels/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// Each activation is x times a weight between 0 and 1. `slope` is that weight's derivative.
struct Gate {
  Vec weight;
  Vec slope;
};

HWY_INLINE Gate sigmoid(Vec z, Vec z_slope) {
  const Vec weight = hn::Div(splat(1), hn::Add(splat(1), exponential(hn::Neg(z))));
  return {weight, hn::Mul(hn::NegMulAdd(weight, weight, weight), z_slope)};
}

/// The normal distribution, by Abramowitz and Stegun's formula 26.2.17: within 7.5e-8.
HWY_INLINE Gate normal_distribution(Vec x) {
  const Vec density = hn::Mul(exponential(hn::Mul(hn::Mul(x, x), splat(-0.5F))), splat(0.3989422804F));
  const Vec t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
  Vec series = splat(1.330274429F);
  for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F, 0.0F}) {
    series = hn::MulAdd(series, t, splat(term));
  }
  const Vec tail = hn::Mul(density, series);
  return {hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)), density};
}

HWY_INLINE Gate gate_of(Activation activation, Vec x) {
  if (activation == Activation::kSilu) return sigmoid(x, splat(1));
  if (activation == Activation::kGeluErf) return normal_distribution(x);
  if (activation == Activation::kRelu) return {hn::IfThenElseZero(hn::Gt(x, splat(0)), splat(1)), splat(0)};
  // (1 + tanh u) / 2 is sigmoid(2u), for u = sqrt(2 / pi) (x + 0.044715 x^3).
  constexpr float kLinear = 1.5957691216F;
  constexpr float kCubic = kLinear * 0.044715F;
  const Vec square = hn::Mul(x, x);
  return sigmoid(hn::Mul(x, hn::MulAdd(square, splat(kCubic), splat(kLinear))),
                 hn::MulAdd(square, splat(3 * kCubic), splat(kLinear)));
}

template <typename Element, Activation activation>
HWY_FLATTEN void activate(AnyMatrix x, AnyOutput y) {
  const bool gated = x.cols != y.cols;
  for (size_t row = 0; row < y.rows; ++row) {
    const auto* in = reinterpret_cast<const Element*>(x.row(row));
    auto* out = reinterpret_cast<Element*>(y.row(row));
    for_vectors(y.cols, [&](auto v) HWY_ATTR {
      const Vec value = v.load(in);
      const Vec active = hn::Mul(value, gate_of(activation, value).weight);
      v.store(gated ? hn::Mul(active, v.load(in + y.cols)) : active, out);
    });
  }
}

template <typename Element, Activation activation>
HWY_FLATTEN void differentiate(AnyOutput x, AnyOutput grad_y) {
  const bool gated = x.cols != grad_y.cols;
  for (size_t row = 0; row < x.rows; ++row) {
    auto* in = reinterpret_cast<Element*>(x.row(row));
    Element* up = in + grad_y.cols;
    auto* out = reinterpret_cast<Element*>(grad_y.row(row));
    for_vectors(grad_y.cols, [&](auto v) HWY_ATTR {
      const Vec value = v.load(in);
      const Vec grad = v.load(out);
      const Vec factor = gated ? v.load(up) : splat(1);
      const Gate gate = gate_of(activation, value);
      const Vec active = hn::Mul(value, gate.weight);
      v.store(hn::Mul(hn::Mul(grad, factor), hn::MulAdd(value, gate.slope, gate.weight)), in);
      if (gated) v.store(hn::Mul(grad, active), up);
      v.store(hn::Mul(active, factor), out);
    });
  }
}

/// Calls `body` with the element's type and the activation as template arguments, so that its loop has no branch.
template <typename Body>
void specialize(Dtype dtype, Activation activation, const Body& body) {
  const auto with = [&]<Activation kActivation>() {
    if (activation != kActivation) return;
    with_element(dtype, [&]<typename Element>() { body.template operator()<Element, kActivation>(); });
  };
  with.template operator()<Activation::kGeluTanh>();
  with.template operator()<Activation::kGeluErf>();
  with.template operator()<Activation::kSilu>();
  with.template operator()<Activation::kRelu>();
}

void activate_rows(Activation activation, AnyMatrix x, AnyOutput y) {
  specialize(x.dtype, activation,
             [&]<typename Element, Activation kActivation>() { activate<Element, kActivation>(x, y); });
}

void differentiate_rows(Activation activation, AnyOutput x, AnyOutput grad_y) {
  specialize(x.dtype, activation,
             [&]<typename Element, Activation kActivation>() { differentiate<Element, kActivation>(x, grad_y); });
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(activate_rows);
HWY_EXPORT(differentiate_rows);

void activation_forward(const Threads& threads, Activation activation, AnyMatrix x, AnyOutput y) {
  threads.for_ranges(x.rows, 2, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(activate_rows)(activation, x.slice_rows(rows), y.slice_rows(rows));
  });
}

void activation_backward(const Threads& threads, Activation activation, AnyOutput x, AnyOutput grad_y) {
  threads.for_ranges(x.rows, 2, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(differentiate_rows)(activation, x.slice_rows(rows), grad_y.slice_rows(rows));
  });
}

}  // namespace stagecoach
#endif
