// What the products' register tiles share. Its guard toggles as that of simd-inl.h does.
#if defined(STAGECOACH_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STAGECOACH_TILE_INL_H
#undef STAGECOACH_TILE_INL_H
#else
#define STAGECOACH_TILE_INL_H
#endif

#include "base/architecture.h"
#include "kernels/arm/assembly.h"
#include "kernels/panel_product.h"
#include "kernels/prefetcher.h"
#include "kernels/simd-inl.h"

// Attributes that keep a lambda over a tile's sums from putting them in memory.
#define STAGECOACH_IN_REGISTERS HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// A tile's sums fill three quarters of the registers.
inline constexpr size_t kTileRows = 6;
inline constexpr size_t kTileVectors = kLanes == 16 || kArm ? 4 : 2;

/// A word of the left factor, in each lane that a tile's instructions read. NEON's read the first alone, since filling
/// the others would take a multiplier's turn.
HWY_INLINE Vec left_word(const float* word) {
#if HWY_ARCH_ARM_A64
  Vec lanes;
  asm("ldr %s0, %1" : "=w"(lanes.raw) : "m"(*word));
  return lanes;
#else
  return splat(*word);
#endif
}

template <size_t kRows, size_t kVectors, typename Visit>
HWY_INLINE void for_tile(const Visit& visit) {
#pragma GCC unroll 6
  for (size_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (size_t j = 0; j < kVectors; ++j) visit(i, j);
  }
}

/// Whether `finish_tile` can write to `c`.
template <size_t kVectors>
HWY_INLINE bool finishes_tile(const Epilogue& epilogue, AnyOutput c, size_t col) {
  const bool floats = c.dtype == Dtype::kF32 && epilogue.residual.dtype == Dtype::kF32;
  return col + kVectors * kLanes <= c.cols && (floats || (kVectors % 2 == 0 && rounds_two()));
}

/// The arithmetic of `finish_panel`, without leaving the registers.
template <size_t kRows, size_t kVectors>
HWY_INLINE void finish_tile(Vec (&sums)[kRows][kVectors], const Epilogue& epilogue, AnyOutput c, size_t row,
                            size_t col) {
  constexpr bool kHalves = kLanes == 16 && kVectors % 2 == 0;
  const Vec scale = splat(epilogue.scale);
  const auto add = [&]<typename Element>(const Element* terms, size_t stride) STAGECOACH_IN_REGISTERS {
    for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
      sums[i][j] = hn::MulAdd(sums[i][j], scale, WholeVector{j * kLanes}.load(terms + i * stride));
    });
  };
  HWY_ALIGN static constexpr float kZeros[kVectors * kLanes] = {};
  const AnyMatrix residual = epilogue.residual;
  if (kHalves && !residual.empty() && residual.dtype == Dtype::kBf16) {
    add(reinterpret_cast<const Bf16*>(residual.data) + row * residual.stride + col, residual.stride);
  } else {
    add(residual.empty() ? kZeros : residual.floats().row(row) + col, residual.empty() ? 0 : residual.stride);
  }
  if (const float* bias = epilogue.bias.data()) {
    for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
      sums[i][j] = hn::Add(sums[i][j], hn::LoadU(kFloats, bias + col + j * kLanes));
    });
  }
#if HWY_TARGET <= HWY_AVX3
  if (kHalves && c.dtype == Dtype::kBf16) {
    Bf16* out = reinterpret_cast<Bf16*>(c.data) + row * c.stride + col;
    return for_tile<kRows, kVectors / 2>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
      _mm512_storeu_si512(out + i * c.stride + 2 * j * kLanes, round_two(sums[i][2 * j], sums[i][2 * j + 1]));
    });
  }
#endif
  float* out = c.floats().row(row) + col;
  for_tile<kRows, kVectors>([&](size_t i, size_t j) STAGECOACH_IN_REGISTERS {
    hn::StoreU(sums[i][j], kFloats, out + i * c.stride + j * kLanes);
  });
}

/// Cuts rows into tiles, and calls `body<rows of the tile>(first row, what to fetch)` for each. They fetch `upcoming`,
/// and the next tile's part of `c` and `residual`. Any of those may be empty.
template <typename Body>
HWY_INLINE void for_tile_rows(size_t rows, AnyMatrix upcoming, AnyMatrix c, AnyMatrix residual, const Body& body) {
  Prefetcher prefetcher(upcoming, ceil_div(rows, kTileRows));
  for (size_t row = 0; row < rows;) {
    const Range next = run_from(std::min(row + kTileRows, rows), kTileRows, rows);
    prefetcher.next_turn();
    if (!c.empty()) prefetcher.add(c.slice_rows(next));
    if (!c.empty() && !residual.empty() && residual.data != c.data) prefetcher.add(residual.slice_rows(next));
    // Eight rows are quicker as four and four than as six and two.
    if (const size_t left = rows - row; left >= kTileRows && left != 8) {
      body.template operator()<kTileRows>(row, prefetcher.runs()), row += kTileRows;
    } else if (left >= 4) {
      body.template operator()<4>(row, prefetcher.runs()), row += 4;
    } else {
      body.template operator()<1>(row, {}), row += 1;
    }
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
