// What the products' register tiles share. Its guard toggles as that of simd-inl.h does.
#if defined(STAGECOACH_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STAGECOACH_TILE_INL_H
#undef STAGECOACH_TILE_INL_H
#else
#define STAGECOACH_TILE_INL_H
#endif

#include "kernels/prefetcher.h"
#include "kernels/simd-inl.h"

// Attributes that keep a lambda over a tile's sums from putting them in memory.
#define STAGECOACH_IN_REGISTERS HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// A tile's sums fill three quarters of the registers.
inline constexpr size_t kTileRows = 6;
inline constexpr size_t kTileVectors = kLanes == 16 ? 4 : 2;

template <size_t kRows, size_t kVectors, typename Visit>
HWY_INLINE void for_tile(const Visit& visit) {
#pragma GCC unroll 6
  for (size_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (size_t j = 0; j < kVectors; ++j) visit(i, j);
  }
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
