#pragma once

#include <string_view>

#include "base/numbers.h"

namespace stagecoach {

/// What the factors of a product are rounded to. Its sums are always float32.
enum class Precision { kF32, kBf16 };

constexpr std::string_view to_string(Precision precision) { return precision == Precision::kF32 ? "f32" : "bf16"; }

/// What multiplies. All but the first take bfloat16 factors, in one layout.
enum class Engine {
  kFloats,
  /// Widens the factors again, so any CPU can run it.
  kRounded,
  /// AVX512-BF16's dot product of pairs.
  kDotPairs,
  /// For AMX.
  kOneDnn
};

constexpr Precision precision_of(Engine engine) {
  return engine == Engine::kFloats ? Precision::kF32 : Precision::kBf16;
}

/// As the report and STAGECOACH_BF16_ENGINE spell it.
std::string_view to_string(Engine engine);

/// Whether this CPU can.
bool can_run(Engine engine);

/// The fastest that this CPU has, unless STAGECOACH_BF16_ENGINE names another. A name that is unknown, or beyond
/// the CPU, is an `InputError`.
Engine engine_for(Precision precision);

/// What its code keeps resident, beyond the program's own.
constexpr size_t engine_bytes(Engine engine) { return engine == Engine::kOneDnn ? 24 * kMiB : 0; }

}  // namespace stagecoach
