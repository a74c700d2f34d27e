#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/numbers.h"

namespace stagecoach {

/// What the factors of a product are rounded to. Its result is always summed in float32.
enum class Precision { kF32, kBf16, kInt8 };

constexpr std::string_view to_string(Precision precision) {
  return std::array{"f32", "bf16", "int8"}[static_cast<size_t>(precision)];
}

/// What multiplies.
enum class Engine {
  kFloats,

  // For bfloat16 factors, in one layout. Each rounds its sums in its own way.
  /// Widens the factors again, so any CPU can run it.
  kRounded,
  /// AVX512-BF16's dot product of pairs.
  kDotPairs,
  /// On AMX, for a run that began with it or asks for it.
  kOneDnn,
  kAmx,
  /// Arm's product of two rows by two columns, and its dot product of pairs, which rounds alike.
  kBfmmla,

  // For 8-bit factors. All give the same bits.
  /// Adds pairs of products in 16 bits, so any CPU can run it.
  kWideCodes,
  /// The dot product of four bytes, of AVX512-VNNI or AVX-VNNI.
  kVnni,
  /// For AMX.
  kOneDnnCodes,
  /// Arm's dot product of four bytes.
  kSdot,
  /// That, and Arm's product of two rows by two columns.
  kI8mm
};

inline constexpr std::array kEngines{Engine::kFloats,      Engine::kRounded, Engine::kDotPairs,  Engine::kOneDnn,
                                     Engine::kAmx,         Engine::kBfmmla,  Engine::kWideCodes, Engine::kVnni,
                                     Engine::kOneDnnCodes, Engine::kSdot,    Engine::kI8mm};

constexpr Precision precision_of(Engine engine) {
  if (engine == Engine::kFloats) return Precision::kF32;
  return engine < Engine::kWideCodes ? Precision::kBf16 : Precision::kInt8;
}

/// As reports and snapshots spell it.
std::string_view to_string(Engine engine);
std::optional<Engine> engine_named(std::string_view name);

/// Whether this CPU can.
bool can_run(Engine engine);

/// The fastest that this CPU has, unless STAGECOACH_BF16_ENGINE or STAGECOACH_INT8_ENGINE names another. A name that is
/// unknown, or beyond the CPU, is an `InputError`. It goes by the CPU's model, since a timing could choose differently
/// from one run to the next.
Engine engine_for(Precision precision);

/// Whether this CPU runs it as any other would, and neither variable names another for its precision.
bool is_allowed(Engine engine);

/// The engines of a model.
struct Engines {
  /// For the large products that are not in 8 bits. Its precision is also the type of the activations between them.
  Engine floats = Engine::kFloats;
  /// For attention and LoRA, whose products are too small for oneDNN. It has the same precision.
  Engine small = Engine::kFloats;
  std::optional<Engine> integers{};

  /// Those that go with this engine for floats.
  static Engines around(Engine floats, std::optional<Engine> integers = {}) {
    // The CPUs with AMX run AVX512-BF16 at half the rate of float32.
    return {floats, floats == Engine::kOneDnn ? Engine::kRounded : floats, integers};
  }

  /// For the linear layers.
  Engine linear() const { return integers.value_or(floats); }
  Precision precision() const { return precision_of(linear()); }
  /// What their code keeps resident, beyond the program's own.
  size_t resident_bytes() const {
    return floats == Engine::kOneDnn || integers == Engine::kOneDnnCodes ? 24 * kMiB : 0;
  }

  bool operator==(const Engines&) const = default;
};

}  // namespace stagecoach
