#include "kernels/quantized.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

using CodeWords = hn::Vec<decltype(kWords)>;
constexpr size_t kBlockInputs = kGroupInputs / 2;

/// The 4-bit levels, for a block whose largest weight is scaled to about +1. Lloyd's algorithm fitted them to blocks
/// from Student's t with 12 degrees of freedom, under the search in `best_scale`.
HWY_ALIGN constexpr float kLevels[16] = {-0.8549F, -0.6527F, -0.5012F, -0.3773F, -0.2708F, -0.1751F, -0.0857F, 0,
                                         0.0837F,  0.1699F,  0.2611F,  0.3614F,  0.4745F,  0.607F,   0.7722F,  1};
HWY_ALIGN constexpr float kFp4Levels[16] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

/// Where each level's values start.
HWY_ALIGN constexpr std::array<float, 16> kThresholds = [] {
  std::array<float, 16> starts{};
  for (size_t code = 1; code < starts.size(); ++code) starts[code] = (kLevels[code - 1] + kLevels[code]) / 2;
  return starts;
}();

/// By the lowest four bits.
HWY_INLINE Vec look_up(const float* table, CodeWords codes) {
#if HWY_TARGET <= HWY_AVX3
  return Vec{_mm512_maskz_permutexvar_ps(0xffff, codes.raw, _mm512_load_ps(table))};
#elif HWY_TARGET == HWY_AVX2
  return Vec{_mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_load_ps(table), codes.raw),
                              _mm256_permutevar8x32_ps(_mm256_load_ps(table + 8), codes.raw),
                              _mm256_castsi256_ps(_mm256_slli_epi32(codes.raw, 28)))};
#elif HWY_ARCH_ARM_A64
  // TBL looks up each of a level's four bytes.
  const uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), vandq_u32(codes.raw, vdupq_n_u32(15)), 0x04040404);
  const uint8x16x4_t levels = vld1q_u8_x4(reinterpret_cast<const std::uint8_t*>(table));
  return Vec(vreinterpretq_f32_u8(vqtbl4q_u8(levels, vreinterpretq_u8_u32(bytes))));
#else
  return hn::GatherIndex(kFloats, table,
                         hn::BitCast(hn::RebindToSigned<Floats>(), hn::And(codes, hn::Set(kWords, 15))));
#endif
}

/// By the lowest eight bits. The exponent is moved as an integer, since a subnormal float would be slow.
HWY_INLINE Vec fp8_level(CodeWords codes) {
  const CodeWords size = hn::And(hn::ShiftLeft<20>(codes), hn::Set(kWords, 0x7f << 20));
  const Vec normal = hn::BitCast(kFloats, hn::Add(size, hn::Set(kWords, (127 - 7) << 23)));
  // Where the exponent is 0, that is (1 + m) / 128. The right m / 64 is the lesser only there.
  const Vec level = hn::Min(normal, hn::MulSub(normal, splat(2), splat(1.0F / 64)));
  return hn::CopySignToAbs(level, hn::BitCast(kFloats, hn::ShiftLeft<24>(codes)));
}

/// Of the lowest code in each word.
template <Coding kCoding>
HWY_INLINE Vec level_of(CodeWords codes) {
  if constexpr (kCoding == Coding::kLevels4) {
    return look_up(kLevels, codes);
  } else if constexpr (kCoding == Coding::kMxfp4) {
    return look_up(kFp4Levels, codes);
  } else if constexpr (kCoding == Coding::kFp8) {
    return fp8_level(codes);
  } else {
    return hn::ConvertTo(kFloats,
                         hn::ShiftRight<24>(hn::BitCast(hn::RebindToSigned<Floats>(), hn::ShiftLeft<24>(codes))));
  }
}

template <Coding kCoding>
HWY_INLINE CodeWords nearest_code(Vec x) {
  if constexpr (kCoding == Coding::kLevels4) {
    CodeWords code = hn::Zero(kWords);
    for (std::uint32_t step = 8; step > 0; step /= 2) {
      const CodeWords higher = hn::Add(code, hn::Set(kWords, step));
      code = hn::IfThenElse(hn::RebindMask(kWords, hn::Ge(x, look_up(kThresholds.data(), higher))), higher, code);
    }
    return code;
  } else {
    return hn::And(hn::BitCast(kWords, hn::NearestInt(hn::Min(hn::Max(x, splat(-128)), splat(127)))),
                   hn::Set(kWords, 255));
  }
}

HWY_INLINE Vec inverse_of(Vec scale) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(scale), splat(1e-30F)), hn::Div(splat(1), scale));
}

template <Coding kCoding>
HWY_INLINE Vec best_scale(ConstMatrix block, WholeVector v) {
  Vec largest = splat(0);
  Vec damage = splat(0);
  for (size_t row = 0; row < block.rows; ++row) {
    const Vec x = v.load(block.row(row));
    largest = hn::IfThenElse(hn::Gt(hn::Abs(x), hn::Abs(largest)), x, largest);
    // A weight that is not finite makes the scale NaN, and so still shows.
    damage = hn::MulAdd(x, splat(0), damage);
  }
  if constexpr (kCoding == Coding::kInt8) return rounded(hn::MulAdd(largest, splat(1.0F / 127), damage));
  Vec best = splat(0);
  Vec least = splat(HUGE_VALF);
  for (const float factor : {1.0F, 0.96F, 1.04F, 0.92F, 1.08F, 0.88F}) {
    const Vec scale = rounded(hn::Mul(largest, splat(factor)));
    const Vec inverse = inverse_of(scale);
    Vec error = splat(0);
    for (size_t row = 0; row < block.rows; ++row) {
      const Vec x = v.load(block.row(row));
      const Vec miss = hn::NegMulAdd(level_of<kCoding>(nearest_code<kCoding>(hn::Mul(x, inverse))), scale, x);
      error = hn::MulAdd(miss, miss, error);
    }
    best = hn::IfThenElse(hn::Lt(error, least), scale, best);
    least = hn::Min(error, least);
  }
  return hn::Add(best, damage);
}

template <Coding kCoding>
void quantize_as(ConstMatrix weights, Matrix group) {
  constexpr size_t kEach = 32 / bits_of(kCoding);
  for (WholeVector v{0}; v.at < kPanelCols; v.at += kLanes) {
    const Vec scales = pair_up(best_scale<kCoding>(weights.slice_rows({0, kBlockInputs}), v),
                               best_scale<kCoding>(weights.slice_rows({kBlockInputs, kGroupInputs}), v));
    v.store(scales, group.row(group.rows - 1));
    for (size_t input = 0; input < kGroupInputs; input += kEach) {
      const Vec inverse = inverse_of(half_of(scales, input / kBlockInputs));
      CodeWords word = hn::Zero(kWords);
      for (size_t place = kEach; place-- > 0;) {
        word = hn::Or(hn::ShiftLeft<bits_of(kCoding)>(word),
                      nearest_code<kCoding>(hn::Mul(v.load(weights.row(input + place)), inverse)));
      }
      v.store(hn::BitCast(kFloats, word), group.row(input / kEach));
    }
  }
}

/// The weights of one word's inputs, in turn, for a vector of outputs.
template <Coding kCoding>
struct Decoder {
  static constexpr size_t kEach = 32 / bits_of(kCoding);

  HWY_INLINE void start(const float* groups, size_t input, size_t col) {
    const float* group = groups + input / kGroupInputs * group_words(kCoding) * kPanelCols + col;
    word = hn::BitCast(kWords, hn::LoadU(kFloats, group + input % kGroupInputs / kEach * kPanelCols));
    scale = hn::LoadU(kFloats, group + (group_words(kCoding) - 1) * kPanelCols);
    if constexpr (kCoding != Coding::kFp8) scale = half_of(scale, input / kBlockInputs % 2);
  }
  HWY_INLINE Vec next() {
    const Vec weight = hn::Mul(level_of<kCoding>(word), scale);
    word = hn::ShiftRight<bits_of(kCoding)>(word);
    return weight;
  }

  CodeWords word;
  Vec scale;
};

template <Coding kCoding, size_t kDepth>
void widen_as(const Codes& codes, Matrix words) {
  constexpr size_t kRows = Decoder<kCoding>::kEach / kDepth;
  for (size_t row = 0; row < words.rows; row += kRows) {
    for (WholeVector v{0}; v.at < kPanelCols; v.at += kLanes) {
      Decoder<kCoding> decoder{};
      decoder.start(codes.groups.data, codes.inputs.begin + row * kDepth, v.at);
#pragma GCC unroll 8
      for (size_t place = 0; place < kRows; ++place) {
        const Vec first = decoder.next();
        v.store(kDepth == 1 ? first : pair_up(first, decoder.next()), words.row(row + place));
      }
    }
  }
}

template <Coding kCoding>
void multiply_as(const float* row, const Codes& codes, float* sums) {
  constexpr size_t kVectors = 4;
  constexpr size_t kFloatsAhead = 12 * kPanelCols;
  for (size_t col = 0; col < kPanelCols; col += kVectors * kLanes) {
    Vec own[kVectors] = {splat(0), splat(0), splat(0), splat(0)};
    for (size_t input = codes.inputs.begin; input < codes.inputs.end; input += Decoder<kCoding>::kEach) {
      const float* ahead =
          codes.groups.data + input * group_words(kCoding) / kGroupInputs * kPanelCols + kFloatsAhead + col;
      Decoder<kCoding> decoders[kVectors]{};
#pragma GCC unroll 4
      for (size_t j = 0; j < kVectors; ++j) {
        __builtin_prefetch(ahead + j * kLanes);
        decoders[j].start(codes.groups.data, input, col + j * kLanes);
      }
#pragma GCC unroll 8
      for (size_t place = 0; place < Decoder<kCoding>::kEach; ++place) {
        const Vec x = splat(row[input - codes.inputs.begin + place]);
#pragma GCC unroll 4
        for (size_t j = 0; j < kVectors; ++j) own[j] = hn::MulAdd(x, decoders[j].next(), own[j]);
      }
    }
#pragma GCC unroll 4
    for (size_t j = 0; j < kVectors; ++j) hn::StoreU(own[j], kFloats, sums + col + j * kLanes);
  }
}

void quantize(Coding coding, ConstMatrix weights, Matrix group) {
  (coding == Coding::kLevels4 ? quantize_as<Coding::kLevels4> : quantize_as<Coding::kInt8>)(weights, group);
}

/// Calls `body` with the coding as a template argument.
template <typename Body>
void with_coding(Coding coding, const Body& body) {
  if (coding == Coding::kLevels4) body.template operator()<Coding::kLevels4>();
  if (coding == Coding::kInt8) body.template operator()<Coding::kInt8>();
  if (coding == Coding::kMxfp4) body.template operator()<Coding::kMxfp4>();
  if (coding == Coding::kFp8) body.template operator()<Coding::kFp8>();
}

void widen_any(const Codes& codes, Precision precision, Matrix words) {
  with_coding(codes.coding, [&]<Coding kCoding>() {
    (precision == Precision::kF32 ? widen_as<kCoding, 1> : widen_as<kCoding, 2>)(codes, words);
  });
}

void multiply_any(const float* row, const Codes& codes, float* sums) {
  with_coding(codes.coding, [&]<Coding kCoding>() { multiply_as<kCoding>(row, codes, sums); });
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(quantize);
HWY_EXPORT(widen_any);
HWY_EXPORT(multiply_any);

void quantize_group(Coding coding, ConstMatrix weights, Matrix group) {
  HWY_DYNAMIC_DISPATCH(quantize)(coding, weights, group);
}

void widen_codes(const Codes& codes, Precision precision, Matrix words) {
  HWY_DYNAMIC_DISPATCH(widen_any)(codes, precision, words);
}

void multiply_codes(const float* row, const Codes& codes, float* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_any)(row, codes, sums);
}

}  // namespace stagecoach
#endif
