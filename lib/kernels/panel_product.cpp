#include "kernels/panel_product.h"

#include "kernels/band_product.h"
#include "kernels/native.h"
#include "kernels/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/panel_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// What the words of the two factors hold.
enum class Words { kFloats, kFloatsByPairs, kWidenedPairs, kDotPairs };

/// Here and below, `a` is a `left_word`.
HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
#if HWY_ARCH_ARM_A64
  asm("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  return sum;
#else
  return hn::MulAdd(a, b, sum);
#endif
}

HWY_INLINE Vec add_dot_of_pairs(Vec a, Vec b, Vec sum) {
#if HWY_TARGET <= HWY_AVX3
  // Highway has no target with this instruction.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#elif HWY_ARCH_ARM_A64
  asm(STAGECOACH_ARM_EXTENSIONS "bfdot %0.4s, %2.8h, %1.2h[0]" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  return sum;
#else
  return hn::MulAdd(half_of(a, 1), half_of(b, 1), hn::MulAdd(half_of(a, 0), half_of(b, 0), sum));
#endif
}

template <typename Residual, typename Element>
void finish_rows(ConstMatrix sums, const Epilogue& epilogue, AnyOutput c) {
  const float* bias = epilogue.bias.data();
  const Vec scale = splat(epilogue.scale);
  for (size_t row = 0; row < c.rows; ++row) {
    const auto* residual =
        epilogue.residual.empty() ? nullptr : reinterpret_cast<const Residual*>(epilogue.residual.row(row));
    auto* out = reinterpret_cast<Element*>(c.row(row));
    const float* in = sums.row(row);
    for_vectors(c.cols, [&](auto v) HWY_ATTR {
      const Vec sum = hn::MulAdd(v.load(in), scale, residual ? v.load(residual) : splat(0));
      v.store(bias ? hn::Add(sum, v.load(bias)) : sum, out);
    });
  }
}

void finish(ConstMatrix sums, const Epilogue& epilogue, AnyOutput c) {
  const bool floats = c.dtype == Dtype::kF32;
  if (epilogue.residual.dtype == Dtype::kF32) {
    (floats ? finish_rows<float, float> : finish_rows<float, Bf16>)(sums, epilogue, c);
  } else {
    (floats ? finish_rows<Bf16, float> : finish_rows<Bf16, Bf16>)(sums, epilogue, c);
  }
}

template <Words kWords, size_t kRows, size_t kVectors>
HWY_INLINE void add_word(const float* left, size_t row_step, const float* right, Vec (&sums)[kRows][kVectors]) {
  constexpr bool kWiden = kWords == Words::kFloatsByPairs || kWords == Words::kWidenedPairs;
#pragma GCC unroll 2
  for (size_t half = 0; half < (kWiden ? 2 : 1); ++half) {
    Vec b[kVectors];
#pragma GCC unroll 8
    for (size_t j = 0; j < kVectors; ++j) {
      b[j] = hn::LoadU(kFloats, right + j * kLanes);
      if constexpr (kWiden) b[j] = half_of(b[j], half);
    }
#pragma GCC unroll 6
    for (size_t i = 0; i < kRows; ++i) {
      Vec a = left_word(left + i * row_step + (kWords == Words::kFloatsByPairs ? half : 0));
      if constexpr (kWords == Words::kWidenedPairs) a = half_of(a, half);
#pragma GCC unroll 8
      for (size_t j = 0; j < kVectors; ++j) {
        sums[i][j] =
            kWords == Words::kDotPairs ? add_dot_of_pairs(a, b[j], sums[i][j]) : add_product(a, b[j], sums[i][j]);
      }
    }
  }
}

template <Words kWords, size_t kRows, size_t kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, size_t row, size_t col, Prefetcher::Runs runs) {
  Vec sums[kRows][kVectors];
  for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS { sums[i][j] = splat(0); });
  const size_t row_step = product.left.row_step;
  const size_t word_step = kWords == Words::kFloatsByPairs ? 2 : product.left.word_step;
  const float* left = product.left.data + row * row_step;
  const float* right = product.panel.data + col;
  const float* end = right + product.panel.rows * kPanelCols;
  for (const std::byte* run : runs.first(std::min(runs.size(), product.panel.rows / Prefetcher::kRunLines))) {
#pragma GCC unroll 1
    for (size_t line = 0; line < Prefetcher::kRunLines; ++line, left += word_step, right += kPanelCols) {
      __builtin_prefetch(run + line * Prefetcher::kLine, 0, 2);
      add_word<kWords>(left, row_step, right, sums);
    }
  }
  for (; right != end; left += word_step, right += kPanelCols) add_word<kWords>(left, row_step, right, sums);

  const AnyOutput& c = product.c;
  if (finishes_tile<kVectors>(product.epilogue, c, col)) return finish_tile(sums, product.epilogue, c, row, col);
  constexpr size_t kCols = kVectors * kLanes;
  HWY_ALIGN float tile[kRows * kCols];
  for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    hn::Store(sums[i][j], kFloats, tile + i * kCols + j * kLanes);
  });
  const Range rows{row, row + kRows};
  const Range cols = run_from(col, kCols, c.cols);
  finish({tile, kRows, kCols}, product.epilogue.slice(rows, cols), c.slice_rows(rows).slice_cols(cols));
}

template <Words kWords, size_t kRows>
HWY_INLINE void multiply_rows(const PanelProduct& product, size_t row, Prefetcher::Runs runs) {
  // A single row has registers to spare, and reads whole rows of the panel as memory likes to give them.
  constexpr size_t kWidest = kRows == 1 ? std::min<size_t>(8, kPanelCols / kLanes) : kTileVectors;
  const size_t cols = product.c.cols;
  constexpr size_t kTiles = kPanelCols / (kWidest * kLanes);
  if (kTiles == 1 && cols == kPanelCols) return multiply_tile<kWords, kRows, kWidest>(product, row, 0, runs);
  const size_t each = ceil_div(runs.size(), kTiles);
  for (size_t col = 0; col < cols;) {
    const size_t vectors = ceil_div(cols - col, kLanes);
    const Prefetcher::Runs some = runs.first(std::min(each, runs.size()));
    runs = runs.subspan(some.size());
    if (vectors >= kWidest) {
      multiply_tile<kWords, kRows, kWidest>(product, row, col, some), col += kWidest * kLanes;
    } else if (vectors >= 2) {
      multiply_tile<kWords, kRows, 2>(product, row, col, some), col += 2 * kLanes;
    } else {
      multiply_tile<kWords, kRows, 1>(product, row, col, some), col += kLanes;
    }
  }
}

template <Words kWords>
void multiply_words(const PanelProduct& product) {
  for_tile_rows(product.c.rows, product.upcoming, product.prefetch ? product.c : AnyOutput(), product.epilogue.residual,
                [&]<size_t kRows>(size_t row, Prefetcher::Runs runs)
                    HWY_ATTR { multiply_rows<kWords, kRows>(product, row, runs); });
}

void multiply(const PanelProduct& product) {
  if (product.engine == Engine::kFloats) {
    return product.paired_panel ? multiply_words<Words::kFloatsByPairs>(product)
                                : multiply_words<Words::kFloats>(product);
  }
  if constexpr (kLanes == 16 || kArm) {
    if (product.engine != Engine::kRounded) return multiply_words<Words::kDotPairs>(product);
  }
  multiply_words<Words::kWidenedPairs>(product);
}

template <bool kDot>
void exercise_tile(size_t rounds) {
  Vec sums[kTileRows][kTileVectors];
  for_tile<kTileRows, kTileVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    sums[i][j] = splat(static_cast<float>(i * kTileVectors + j));
  });
  const Vec factor = splat(1 / static_cast<float>(rounds));
  for (size_t round = 0; round < rounds; ++round) {
    for_tile<kTileRows, kTileVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
      sums[i][j] = kDot ? add_dot_of_pairs(factor, factor, sums[i][j]) : hn::MulAdd(factor, factor, sums[i][j]);
    });
  }
  Vec total = splat(0);
  for_tile<kTileRows, kTileVectors>([&](size_t i, size_t j)
                                        STAGECOACH_IN_REGISTERS { total = hn::Add(total, sums[i][j]); });
  [[maybe_unused]] const volatile float kept = sum_of(total);
}

double exercise(Engine engine, size_t rounds) {
  const bool dot = kLanes == 16 && (engine == Engine::kDotPairs || engine == Engine::kOneDnn);
  (dot ? exercise_tile<true> : exercise_tile<false>)(rounds);
  return static_cast<double>(rounds * kTileRows * kTileVectors * kLanes * (dot ? 4 : 2));
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(multiply);
HWY_EXPORT(finish);
HWY_EXPORT(exercise);

void multiply_panel(const PanelProduct& product) {
  const Range rows{has_matrix_tiles(product.engine) ? multiply_panel_by_matrices(product) : 0, product.c.rows};
  if (rows.size() == 0) return;
  if (rows.begin == 0) return HWY_DYNAMIC_DISPATCH(multiply)(product);
  const PanelProduct rest{product.engine, product.left.from_row(rows.begin), product.panel, product.c.slice_rows(rows),
                          product.epilogue.slice(rows, {0, product.c.cols})};
  HWY_DYNAMIC_DISPATCH(multiply)(rest);
}

void finish_panel(ConstMatrix sums, const Epilogue& epilogue, AnyOutput c) {
  HWY_DYNAMIC_DISPATCH(finish)(sums, epilogue, c);
}

double exercise_engine(Engine engine, size_t rounds) {
  if (has_matrix_tiles(engine)) return exercise_matrices(engine, rounds);
  return precision_of(engine) == Precision::kInt8 ? exercise_codes(engine, rounds)
                                                  : HWY_DYNAMIC_DISPATCH(exercise)(engine, rounds);
}

}  // namespace stagecoach
#endif
