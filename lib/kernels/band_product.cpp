#include "kernels/band_product.h"

#include "kernels/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/band_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// Each lane gains the dot product of its four unsigned bytes in `a` and its four signed ones in `b`.
HWY_INLINE Ints add_dot_of_bytes(Ints a, Ints b, Ints sum) {
  // Highway has no target with just these instructions.
#if HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  for (int shift = 0; shift < 32; shift += 8) {
    const Ints code = hn::And(hn::ShiftRightSame(a, shift), ints_of(255));
    sum = hn::Add(sum, hn::Mul(code, hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift))));
  }
#endif
  return sum;
}

/// The same for two signed halves. Unlike `vpmaddubsw`, it cannot saturate.
HWY_INLINE Ints add_dot_of_halves(Ints a, Ints b, Ints sum) {
#if HWY_TARGET == HWY_SCALAR
  const auto low = [](Ints x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  return hn::Add(sum, hn::Add(hn::Mul(low(a), low(b)), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))));
#elif HWY_TARGET <= HWY_AVX2
  // A tile leaves one register free. Given the intrinsics, GCC copies the sums around and puts some in memory.
  Ints product = a;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(product.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  const hn::Repartition<std::int16_t, Floats> halves;
  Ints unused = hn::Zero(kInts);
  return hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(halves, a), hn::BitCast(halves, b), sum, unused);
#endif
}

/// The even (0) or the odd (1) signed bytes, times 256, in 16 bits each.
HWY_INLINE Ints raised_bytes(Ints words, size_t odd) {
  constexpr std::uint32_t kMask = 0xff00ff00;
#if HWY_TARGET == HWY_AVX2
  if (odd == 0) return Ints{_mm256_slli_epi16(words.raw, 8)};
  // There is no register for the mask.
  HWY_ALIGN static constexpr std::uint32_t kMasks[kLanes] = {kMask, kMask, kMask, kMask, kMask, kMask, kMask, kMask};
  asm("vpand %1, %0, %0" : "+x"(words.raw) : "m"(kMasks));
  return words;
#else
  return hn::And(odd == 0 ? hn::ShiftLeft<8>(words) : words, ints_of(kMask));
#endif
}

HWY_INLINE Ints load_ints(const float* words) { return hn::BitCast(kInts, hn::LoadU(kFloats, words)); }

template <bool kWide, size_t kRows, size_t kVectors>
HWY_INLINE void add_codes(const float* left, const float* right, Ints (&sums)[kRows][kVectors]) {
  constexpr size_t kStride = LeftBand{.wide = kWide}.stride();
#pragma GCC unroll 2
  for (size_t odd = 0; odd < (kWide ? 2 : 1); ++odd) {
    Ints b[kVectors];
#pragma GCC unroll 8
    for (size_t j = 0; j < kVectors; ++j) {
      b[j] = load_ints(right + j * kLanes);
      if constexpr (kWide) b[j] = raised_bytes(b[j], odd);
    }
#pragma GCC unroll 6
    for (size_t i = 0; i < kRows; ++i) {
      std::uint32_t word = 0;
      std::memcpy(&word, left + i * kStride + odd * kBandWords, sizeof(word));
      const Ints a = ints_of(word);
#pragma GCC unroll 8
      for (size_t j = 0; j < kVectors; ++j) {
        sums[i][j] = kWide ? add_dot_of_halves(a, b[j], sums[i][j]) : add_dot_of_bytes(a, b[j], sums[i][j]);
      }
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

template <bool kWide, size_t kRows, size_t kVectors>
HWY_NOINLINE void multiply_codes_tile(const BandProduct& product, size_t row, size_t col, Prefetcher::Runs runs) {
  constexpr size_t kStride = LeftBand{.wide = kWide}.stride();
  Ints integers[kRows][kVectors];
  const float* head = product.band.data + col;
  for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    integers[i][j] = kWide ? hn::Zero(kInts) : load_ints(head + kOffsetRow * kPanelCols + j * kLanes);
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
    Ints sum = integers[i][j];
    if constexpr (kWide) sum = hn::Add(hn::ShiftRight<8>(sum), load_ints(head + kOffsetRow * kPanelCols + j * kLanes));
    sums[i][j] = scaled(sum, hn::LoadU(kFloats, head + kScaleRow * kPanelCols + j * kLanes), row_scales[i]);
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
  constexpr size_t kVectors = kRows == 1 ? 4 : kTileVectors;
  const size_t each = ceil_div(runs.size(), kPanelCols / (kVectors * kLanes));
  for (size_t col = 0; col < kPanelCols; col += kVectors * kLanes) {
    const Prefetcher::Runs some = runs.first(std::min(each, runs.size()));
    runs = runs.subspan(some.size());
    multiply_codes_tile<kWide, kRows, kVectors>(product, row, col, some);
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
      sums[i][j] = kWide ? add_dot_of_halves(factor, factor, sums[i][j]) : add_dot_of_bytes(factor, factor, sums[i][j]);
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
  return static_cast<double>(rounds * kTileRows * kTileVectors * kLanes * (wide ? 4 : 8));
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
