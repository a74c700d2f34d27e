// What the SIMD loops share. Highway compiles this header once for each instruction set, hence the toggling guard.
#if defined(STAGECOACH_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STAGECOACH_SIMD_INL_H
#undef STAGECOACH_SIMD_INL_H
#else
#define STAGECOACH_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "tensor/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr size_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE float sum_of(Vec lanes) { return hn::GetLane(hn::SumOfLanes(kFloats, lanes)); }
HWY_INLINE float max_of(Vec lanes) { return hn::GetLane(hn::MaxOfLanes(kFloats, lanes)); }

using Bf16 = hwy::bfloat16_t;
using F16 = hwy::float16_t;
inline constexpr hn::RebindToUnsigned<Floats> kWords;
inline constexpr hn::RebindToSigned<Floats> kInts;
using Ints = hn::Vec<decltype(kInts)>;

HWY_INLINE Ints ints_of(std::uint32_t bits) { return hn::Set(kInts, static_cast<std::int32_t>(bits)); }

/// The second and the fourth signed byte of each lane, in 16 bits each.
HWY_INLINE Ints odd_bytes(Ints words) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Or(hn::And(hn::ShiftRight<24>(hn::ShiftLeft<16>(words)), ints_of(0xffff)),
                hn::ShiftLeft<16>(hn::ShiftRight<24>(words)));
#else
  return hn::BitCast(kInts, hn::ShiftRight<8>(hn::BitCast(hn::Repartition<std::int16_t, Floats>(), words)));
#endif
}

/// e^x, but 0 for very negative x: products of such values would be denormal, which some CPUs are slow at.
/// A NaN stays one, so that damaged weights do not hide behind a finite loss.
HWY_INLINE Vec exponential(Vec x) {
  const Vec bounded = hn::IfThenElse(hn::Gt(x, splat(80)), splat(80), x);
  // x = n ln 2 + r. Adding this rounds to n, and leaves the exponent bits of 2^n lowest in the sum.
  const Vec shift = splat(0x1.8p23F + 127);
  const Vec shifted = hn::MulAdd(bounded, splat(1.44269504F), shift);
  const Vec n = hn::Sub(shifted, shift);
  const Vec r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), bounded));
  Vec series = hn::MulAdd(splat(1.0F / 720), r, splat(1.0F / 120));
  series = hn::MulAdd(hn::MulAdd(hn::MulAdd(series, r, splat(1.0F / 24)), r, splat(1.0F / 6)), r, splat(0.5F));
  series = hn::MulAdd(hn::MulAdd(series, r, splat(1)), r, splat(1));
  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-60)), hn::Mul(series, power));
}

HWY_INLINE Vec sigmoid_of(Vec x) { return hn::Div(splat(1), hn::Add(splat(1), exponential(hn::Neg(x)))); }

HWY_INLINE Vec tanh_of(Vec x) {
  // Near 0 the exponential's form would cancel.
  const Vec square = hn::Mul(x, x);
  Vec series = splat(62.0F / 2835);
  for (const float term : {-17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F}) series = hn::MulAdd(series, square, splat(term));
  return hn::IfThenElse(hn::Lt(square, splat(1.0F / 16)), hn::Mul(x, series),
                        hn::MulSub(sigmoid_of(hn::Add(x, x)), splat(2), splat(1)));
}

/// The earlier (0) or the later (1) of each pair of bfloat16s.
HWY_INLINE Vec half_of(Vec pairs, size_t half) {
  const auto bits = hn::BitCast(kWords, pairs);
  return hn::BitCast(kFloats, half == 0 ? hn::ShiftLeft<16>(bits) : hn::And(bits, hn::Set(kWords, 0xffff0000)));
}

/// The nearest bfloat16, ties to even, as a float. Highway's own narrowing truncates on some instruction sets.
HWY_INLINE Vec rounded(Vec x) {
  const auto bits = hn::BitCast(kWords, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  const Vec sum = hn::BitCast(kFloats, hn::Add(hn::Add(bits, hn::Set(kWords, 0x7fff)), odd));
  return hn::IfThenElse(hn::IsNaN(x), splat(NAN), half_of(sum, 1));
}

/// Whether the CPU has AVX512-BF16, and this instruction set can use it.
HWY_INLINE bool rounds_two() {
#if HWY_TARGET <= HWY_AVX3
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

#if HWY_TARGET <= HWY_AVX3
/// If `rounds_two`: the lanes of `low` and then of `high`, rounded.
HWY_INLINE __m512i round_two(Vec low, Vec high) {
  __m512i halves;
  asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(halves) : "v"(high.raw), "v"(low.raw));
  return halves;
}
#endif

/// Rounds both, and makes a pair of each lane.
HWY_INLINE Vec pair_up(Vec earlier, Vec later) {
#if HWY_TARGET <= HWY_AVX3
  if (rounds_two()) {
    const __m512i order = _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8, 23, 7, 22, 6,
                                           21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    return Vec{_mm512_castsi512_ps(_mm512_permutexvar_epi16(order, round_two(earlier, later)))};
  }
#endif
  return hn::Or(hn::BitCast(kFloats, hn::ShiftRight<16>(hn::BitCast(kWords, rounded(earlier)))), rounded(later));
}

inline constexpr hn::Rebind<Bf16, Floats> kHalves;

HWY_INLINE auto narrowed(Vec lanes) {
#if HWY_TARGET <= HWY_AVX3
  if (rounds_two()) {
    hn::Vec<decltype(kHalves)> halves;
    asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(lanes.raw));
    return halves;
  }
#endif
  return hn::DemoteTo(kHalves, rounded(lanes));
}

/// A whole vector at index `at` of any array.
struct WholeVector {
  size_t at;
  HWY_INLINE Vec load(const float* array, float /*fill*/ = 0) const { return hn::LoadU(kFloats, array + at); }
  HWY_INLINE Vec load(const Bf16* array) const { return hn::PromoteTo(kFloats, hn::LoadU(kHalves, array + at)); }
  HWY_INLINE Vec load(const F16* array) const {
    const Vec value = hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<F16, Floats>(), array + at));
    // Without F16C, Highway reads the exponent of infinities and NaNs as an ordinary one.
    return hn::Or(value, hn::IfThenElseZero(hn::Ge(hn::Abs(value), splat(0x1p16F)), splat(HUGE_VALF)));
  }

  HWY_INLINE void store(Vec lanes, float* array) const { hn::StoreU(lanes, kFloats, array + at); }
  HWY_INLINE void store(Vec lanes, Bf16* array) const { hn::StoreU(narrowed(lanes), kHalves, array + at); }
};

/// The last `count` elements of any array. The other lanes read as `fill`.
struct LastVector {
  size_t at;
  size_t count;
#if HWY_TARGET <= HWY_AVX3
  HWY_INLINE __mmask16 mask() const { return hn::FirstN(kFloats, count).raw; }
  HWY_INLINE Vec load(const float* array, float fill = 0) const {
    return Vec{_mm512_mask_loadu_ps(splat(fill).raw, mask(), array + at)};
  }
  HWY_INLINE void store(Vec values, float* array) const { _mm512_mask_storeu_ps(array + at, mask(), values.raw); }
  HWY_INLINE void store(Vec values, Bf16* array) const {
    _mm256_mask_storeu_epi16(array + at, mask(), narrowed(values).raw);
  }
#else
  HWY_INLINE Vec load(const float* array, float fill = 0) const {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(splat(fill), kFloats, lanes);
    std::copy_n(array + at, count, lanes);
    return hn::Load(kFloats, lanes);
  }
  template <typename Element>
  HWY_INLINE void store(Vec values, Element* array) const {
    HWY_ALIGN Element lanes[kLanes];
    WholeVector{0}.store(values, lanes);
    std::memcpy(array + at, lanes, count * sizeof(Element));
  }
#endif
  template <typename Half>
  HWY_INLINE Vec load(const Half* array) const {
    Half lanes[kLanes] = {};
    std::memcpy(lanes, array + at, count * sizeof(Half));
    return WholeVector{0}.load(lanes);
  }
};

/// Calls `body` with each vector of [0, count). The tail runs the same instructions as the rest,
/// so an element's result does not depend on where a thread's share ends.
template <typename Body>
HWY_INLINE void for_vectors(size_t count, const Body& body) {
  size_t at = 0;
  for (; at + kLanes <= count; at += kLanes) body(WholeVector{at});
  if (at < count) body(LastVector{at, count - at});
}

/// Calls `body` with the type of an F32 or a BF16 element as its template argument.
template <typename Body>
HWY_INLINE void with_element(Dtype dtype, const Body& body) {
  dtype == Dtype::kF32 ? body.template operator()<float>() : body.template operator()<Bf16>();
}

/// The same for a factor, which may also be F16.
template <typename Body>
HWY_INLINE void with_any_element(Dtype dtype, const Body& body) {
  dtype == Dtype::kF16 ? body.template operator()<F16>() : with_element(dtype, body);
}

HWY_INLINE void scale_row(float* row, size_t count, float factor) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Mul(v.load(row), splat(factor)), row); });
}

HWY_INLINE float dot(const float* a, const float* b, size_t count) {
  Vec sum = splat(0);
  for_vectors(count, [&](auto v) HWY_ATTR { sum = hn::MulAdd(v.load(a), v.load(b), sum); });
  return sum_of(sum);
}

/// y += factor * x
HWY_INLINE void add_scaled(float factor, const float* x, size_t count, float* y) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::MulAdd(splat(factor), v.load(x), v.load(y)), y); });
}

inline constexpr float kLowest = -1e30F;

HWY_INLINE float largest_of(const float* x, size_t count) {
  Vec most = splat(kLowest);
  for_vectors(count, [&](auto v) HWY_ATTR { most = hn::Max(most, v.load(x, kLowest)); });
  return max_of(most);
}

/// Replaces x by e^(x - max x). Returns the maximum and the sum.
HWY_INLINE std::pair<float, float> exponentiate(float* x, size_t count) {
  const float maximum = largest_of(x, count);
  Vec sum = splat(0);
  for_vectors(count, [&](auto v) HWY_ATTR {
    const Vec power = exponential(hn::Sub(v.load(x, 2 * kLowest), splat(maximum)));
    sum = hn::Add(sum, power);
    v.store(power, x);
  });
  return {maximum, sum_of(sum)};
}

/// Whole numbers below 2^24, for elements `at`, `at` + 1... of the row that `seed` names.
HWY_INLINE Vec random_lanes(std::uint64_t seed, size_t at) {
  const auto word = [&](std::uint64_t value) HWY_ATTR { return hn::Set(kWords, static_cast<std::uint32_t>(value)); };
  auto bits = hn::Add(hn::Iota(kWords, static_cast<std::uint32_t>(at)), word(seed));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), word(0x85ebca6b));
  bits = hn::Xor(bits, word(seed >> 32));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<13>(bits)), word(0xc2b2ae35));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), word(0x9e3779b1));
  return hn::ConvertTo(kFloats, hn::BitCast(hn::RebindToSigned<Floats>(), hn::ShiftRight<8>(bits)));
}

/// For the same elements: 0 with probability `rate`, else 1 / (1 - rate).
HWY_INLINE Vec dropout_factors(std::uint64_t seed, size_t at, float rate) {
  return hn::IfThenZeroElse(hn::Lt(random_lanes(seed, at), splat(rate * 0x1p24F)), splat(1 / (1 - rate)));
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
