#include "kernels/convert.h"

#include <bit>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/convert.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

template <typename Half>
void widen_row(const std::byte* bytes, float* to, size_t count) {
  const auto* from = reinterpret_cast<const Half*>(bytes);
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(v.load(from), to); });
}

void widen_rows(AnyMatrix from, Matrix to) {
  for (size_t row = 0; row < from.rows; ++row) {
    if (from.dtype == Dtype::kBf16) {
      widen_row<Bf16>(from.row(row), to.row(row), from.cols);
    } else if (from.dtype == Dtype::kF16) {
      widen_row<F16>(from.row(row), to.row(row), from.cols);
    } else {
      std::memcpy(to.row(row), from.row(row), from.cols * sizeof(float));
    }
  }
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {
namespace {

std::uint32_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

std::uint32_t to_f16(float value) {
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (std::isnan(value)) return 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(std::nearbyint(size * 0x1p24F));
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(size) - ((127U - 15U) << 23);
  return sign | ((bits + 0xfff + ((bits >> 13) & 1)) >> 13);
}

}  // namespace

HWY_EXPORT(widen_rows);

void widen(AnyMatrix from, Matrix to) { HWY_DYNAMIC_DISPATCH(widen_rows)(from, to); }

void narrow(std::span<const float> from, Dtype dtype, std::span<std::byte> to) {
  if (dtype == Dtype::kF32) {
    std::ranges::copy(std::as_bytes(from), to.begin());
    return;
  }
  for (size_t index = 0; index < from.size(); ++index) {
    const auto half = static_cast<std::uint16_t>(dtype == Dtype::kBf16 ? to_bf16(from[index]) : to_f16(from[index]));
    std::memcpy(&to[index * sizeof half], &half, sizeof half);
  }
}

}  // namespace stagecoach
#endif
