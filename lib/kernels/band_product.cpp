#include "kernels/band_product.h"

#include <array>
#include <bit>

#include "kernels/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/band_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// A vector in memory, for a tile that has no register to spare.
template <std::uint32_t kWord>
HWY_ALIGN constexpr std::array<std::uint32_t, kLanes> kRepeated = [] {
  std::array<std::uint32_t, kLanes> words{};
  words.fill(kWord);
  return words;
}();

/// Each lane gains the dot product of its four unsigned bytes in `a` and its four signed ones in `b`. On Arm `a` is a
/// `left_word`, and signed.
HWY_INLINE Ints add_dot_of_bytes(Ints a, Ints b, Ints sum) {
  // Highway has no target with just these instructions.
#if HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#elif HWY_ARCH_ARM_A64
  asm(STAGECOACH_ARM_EXTENSIONS "sdot %0.4s, %2.16b, %1.4b[0]" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#else
  for (int shift = 0; shift < 32; shift += 8) {
    const Ints code = hn::And(hn::ShiftRightSame(a, shift), ints_of(255));
    sum = hn::Add(sum, hn::Mul(code, hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift))));
  }
#endif
  return sum;
}

/// The same without such an instruction, for an unsigned `a`, and a `b` whose pairs do not saturate 16 bits.
HWY_INLINE Ints add_dot_in_pairs(Ints a, Ints b, Ints sum) {
#if HWY_TARGET <= HWY_AVX2
  // A tile leaves one register free. Given the intrinsics, GCC copies the sums around and puts some in memory.
  Ints pairs = a;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(pairs.raw)
      : "v"(a.raw), "v"(b.raw), "m"(kRepeated<0x00010001>));
  return sum;
#elif HWY_TARGET == HWY_SSE4
  return hn::Add(sum, Ints{_mm_madd_epi16(_mm_maddubs_epi16(a.raw, b.raw), _mm_set1_epi16(1))});
#elif HWY_ARCH_ARM_A64
  const uint16x8_t codes = vreinterpretq_u16_s32(a.raw);
  const int16x8_t factors = vreinterpretq_s16_s32(b.raw);
  const int16x8_t even =
      vmulq_s16(vreinterpretq_s16_u16(vandq_u16(codes, vdupq_n_u16(255))), vshrq_n_s16(vshlq_n_s16(factors, 8), 8));
  return Ints(
      vpadalq_s16(sum.raw, vmlaq_s16(even, vreinterpretq_s16_u16(vshrq_n_u16(codes, 8)), vshrq_n_s16(factors, 8))));
#else
  return add_dot_of_bytes(a, b, sum);
#endif
}

/// The same for two signed halves.
HWY_INLINE Ints add_dot_of_halves(Ints a, Ints b, Ints sum) {
#if HWY_TARGET == HWY_SCALAR
  const auto low = [](Ints x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  return hn::Add(sum, hn::Add(hn::Mul(low(a), low(b)), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))));
#elif HWY_ARCH_ARM_A64
  // Highway's would leave the products in other lanes.
  const int16x8_t x = vreinterpretq_s16_s32(a.raw);
  const int16x8_t y = vreinterpretq_s16_s32(b.raw);
  return hn::Add(sum, Ints(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y))));
#else
  const hn::Repartition<std::int16_t, Floats> halves;
  Ints unused = hn::Zero(kInts);
  return hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(halves, a), hn::BitCast(halves, b), sum, unused);
#endif
}

/// Adds 128 to each signed byte.
HWY_INLINE Ints unsigned_bytes(Ints words) {
#if HWY_TARGET == HWY_AVX2
  asm("vpxor %1, %0, %0" : "+x"(words.raw) : "m"(kRepeated<0x80808080>));
  return words;
#else
  return hn::Xor(words, ints_of(0x80808080));
#endif
}

HWY_INLINE std::uint32_t word_at(const float* word) { return std::bit_cast<std::uint32_t>(*word); }

HWY_INLINE Ints load_ints(const float* words) { return hn::BitCast(kInts, hn::LoadU(kFloats, words)); }

template <bool kWide, size_t kRows, size_t kVectors>
HWY_INLINE void add_codes(const float* left, const float* right, Ints (&sums)[kRows][kVectors]) {
  constexpr size_t kStride = LeftBand{.wide = kWide}.stride();
  Ints b[kVectors];
#pragma GCC unroll 8
  for (size_t j = 0; j < kVectors; ++j) {
    b[j] = load_ints(right + j * kLanes);
    if constexpr (kWide) b[j] = unsigned_bytes(b[j]);
  }
#pragma GCC unroll 6
  for (size_t i = 0; i < kRows; ++i) {
    const Ints a = kWide ? ints_of(word_at(left + i * kStride)) : hn::BitCast(kInts, left_word(left + i * kStride));
#pragma GCC unroll 8
    for (size_t j = 0; j < kVectors; ++j) {
      sums[i][j] = kWide ? add_dot_in_pairs(b[j], a, sums[i][j]) : add_dot_of_bytes(a, b[j], sums[i][j]);
    }
  }
}

/// What the integer sums of wide rows start from, [rows, kPanelCols]: a row's offset, and the products of its spills.
HWY_NOINLINE void start_wide_rows(const float* left, const float* right, Matrix starts) {
  constexpr size_t kStride = LeftBand{.wide = true}.stride();
  constexpr size_t kVectors = std::min<size_t>(8, kPanelCols / kLanes);
  for (size_t row = 0; row < starts.rows; ++row, left += kStride) {
    for (size_t word = 0; word < kStride; word += 16) __builtin_prefetch(left + kTileRows * kStride + word);
    for (size_t col = 0; col < kPanelCols; col += kVectors * kLanes) {
      Ints sums[kVectors];
      for_tile<1, kVectors>([&](size_t, size_t j)
                                STAGECOACH_IN_REGISTERS { sums[j] = ints_of(word_at(left + kRowOffsetWord)); });
      std::uint64_t spills = 0;
      for (std::memcpy(&spills, left + kSpillBitsWord, sizeof(spills)); spills != 0; spills &= spills - 1) {
        const auto word = static_cast<size_t>(std::countr_zero(spills));
        const Ints spill = ints_of(word_at(left + kFirstSpillWord + word));
        const float* words = right + word * kPanelCols + col;
        for_tile<1, kVectors>([&](size_t, size_t j) STAGECOACH_IN_REGISTERS {
          sums[j] = add_dot_of_halves(spill, odd_bytes(load_ints(words + j * kLanes)), sums[j]);
        });
      }
      float* out = starts.row(row) + col;
      for_tile<1, kVectors>([&](size_t, size_t j) STAGECOACH_IN_REGISTERS {
        hn::Store(hn::BitCast(kFloats, sums[j]), kFloats, out + j * kLanes);
      });
    }
  }
}

/// Whether the last band's tiles can write c themselves.
HWY_INLINE bool finishes_in_registers(const BandProduct& product) {
  return !product.c.empty() && finishes_tile<kPanelCols / kLanes>(product.epilogue, product.c, 0);
}

HWY_INLINE Vec scaled(Ints sum, Vec column_scales, float row_scale) {
  return hn::Mul(hn::Mul(hn::ConvertTo(kFloats, sum), column_scales), splat(row_scale));
}

/// The integer sums begin at `starts`, which has kPanelCols for each row if the band is wide, and else for all rows.
template <bool kWide, size_t kRows, size_t kVectors>
HWY_NOINLINE void multiply_codes_tile(const BandProduct& product, size_t row, size_t col, const float* starts,
                                      Prefetcher::Runs runs) {
  constexpr size_t kStride = LeftBand{.wide = kWide}.stride();
  Ints integers[kRows][kVectors];
  const float* head = product.band.data + col;
  for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    integers[i][j] = load_ints(starts + (kWide ? i * kPanelCols : 0) + col + j * kLanes);
  });
  const float* left = product.left.words + row * kStride;
  const float* right = head + kBandHeadRows * kPanelCols;
  const float* end = head + product.band.rows * kPanelCols;
  float* between = product.sums.data + row * kPanelCols + col;
  // Meanwhile the next tile's codes and this one's sums come to the nearest cache.
  const float* next_left = left + kRows * kStride;
  const float* own_sums = between - col;
  const auto add_next_word = [&]() STAGECOACH_IN_REGISTERS {
    if constexpr (kVectors * kLanes == kPanelCols && kRows > 1) {
      __builtin_prefetch(next_left), next_left += kRows * kStride / kBandWords;
      __builtin_prefetch(own_sums), own_sums += kRows;
    }
    add_codes<kWide>(left, right, integers);
    ++left, right += kPanelCols;
  };
  const size_t words = product.band.rows - kBandHeadRows;
  for (const std::byte* run : runs.first(std::min(runs.size(), words / Prefetcher::kRunLines))) {
#pragma GCC unroll 1
    for (size_t line = 0; line < Prefetcher::kRunLines; ++line) {
      __builtin_prefetch(run + line * Prefetcher::kLine, 0, 2);
      add_next_word();
    }
  }
  while (right != end) add_next_word();

  Vec sums[kRows][kVectors];
  const float* row_scales = product.left.scales + row;
  for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    sums[i][j] = scaled(integers[i][j], hn::LoadU(kFloats, head + kScaleRow * kPanelCols + j * kLanes), row_scales[i]);
  });
  if (!product.first) {
    for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
      sums[i][j] = hn::Add(sums[i][j], hn::LoadU(kFloats, between + i * kPanelCols + j * kLanes));
    });
  }
  if (finishes_in_registers(product)) return finish_tile(sums, product.epilogue, product.c, row, col);
  for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    hn::StoreU(sums[i][j], kFloats, between + i * kPanelCols + j * kLanes);
  });
}

void finish_band_rows(const BandProduct& product, Range rows) {
  finish_panel(product.sums.slice_rows(rows), product.epilogue.slice(rows, {0, product.c.cols}),
               product.c.slice_rows(rows));
}

template <bool kWide, size_t kRows>
HWY_INLINE void multiply_code_rows(const BandProduct& product, size_t row, Prefetcher::Runs runs) {
  // NEON needs registers to take a wide band's bytes apart.
  constexpr size_t kVectors = kRows == 1 ? 4 : kWide && kArm ? 2 : kTileVectors;
  const size_t each = ceil_div(runs.size(), kPanelCols / (kVectors * kLanes));
  HWY_ALIGN float wide_starts[kRows * kPanelCols];
  if constexpr (kWide) {
    start_wide_rows(product.left.from_row(row).words, product.band.row(kBandHeadRows),
                    {wide_starts, kRows, kPanelCols});
  }
  const float* starts = kWide ? wide_starts : product.band.row(kOffsetRow);
  for (size_t col = 0; col < kPanelCols; col += kVectors * kLanes) {
    const Prefetcher::Runs some = runs.first(std::min(each, runs.size()));
    runs = runs.subspan(some.size());
    multiply_codes_tile<kWide, kRows, kVectors>(product, row, col, starts, some);
  }
  if (!product.c.empty() && !finishes_in_registers(product)) finish_band_rows(product, {row, row + kRows});
}

template <bool kWide>
void multiply_band_as(const BandProduct& product) {
  for_tile_rows(product.sums.rows, product.upcoming, product.c, product.epilogue.residual,
                [&]<size_t kRows>(size_t row, Prefetcher::Runs runs)
                    HWY_ATTR { multiply_code_rows<kWide, kRows>(product, row, runs); });
}

void multiply_any_band(const BandProduct& product) {
  product.left.wide ? multiply_band_as<true>(product) : multiply_band_as<false>(product);
}

void scale_integers(ConstMatrix integers, const BandProduct& product) {
  for (size_t row = 0; row < integers.rows; ++row) {
    for (WholeVector v{0}; v.at < kPanelCols; v.at += kLanes) {
      const Ints sum = hn::Add(load_ints(integers.row(row) + v.at), load_ints(product.band.row(kOffsetRow) + v.at));
      const Vec part = scaled(sum, v.load(product.band.row(kScaleRow)), product.left.scales[row]);
      v.store(product.first ? part : hn::Add(part, v.load(product.sums.row(row))), product.sums.row(row));
    }
  }
  if (!product.c.empty()) finish_band_rows(product, {0, integers.rows});
}

template <bool kWide>
void exercise_codes_tile(size_t rounds) {
  Ints sums[kTileRows][kTileVectors];
  for_tile<kTileRows, kTileVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    sums[i][j] = ints_of(static_cast<std::uint32_t>(i * kTileVectors + j));
  });
  const Ints factor = ints_of(static_cast<std::uint32_t>(rounds));
  for (size_t round = 0; round < rounds; ++round) {
    for_tile<kTileRows, kTileVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
      sums[i][j] = kWide ? add_dot_in_pairs(factor, factor, sums[i][j]) : add_dot_of_bytes(factor, factor, sums[i][j]);
    });
  }
  Ints total = hn::Zero(kInts);
  for_tile<kTileRows, kTileVectors>([&](size_t i, size_t j)
                                        STAGECOACH_IN_REGISTERS { total = hn::Add(total, sums[i][j]); });
  [[maybe_unused]] const volatile std::int32_t kept = hn::GetLane(total);
}

double exercise_any_codes(Engine engine, size_t rounds) {
  const bool wide = engine == Engine::kWideCodes;
  (wide ? exercise_codes_tile<true> : exercise_codes_tile<false>)(rounds);
  return static_cast<double>(rounds * kTileRows * kTileVectors * kLanes * 8);
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(multiply_any_band);
HWY_EXPORT(scale_integers);
HWY_EXPORT(exercise_any_codes);

void multiply_band(const BandProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_any_band)(product); }

void scale_band(ConstMatrix integers, const BandProduct& product) {
  HWY_DYNAMIC_DISPATCH(scale_integers)(integers, product);
}

double exercise_codes(Engine engine, size_t rounds) { return HWY_DYNAMIC_DISPATCH(exercise_any_codes)(engine, rounds); }

}  // namespace stagecoach
#endif
