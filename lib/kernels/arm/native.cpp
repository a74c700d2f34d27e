#include "kernels/native.h"

#include <sys/auxv.h>

namespace stagecoach {
namespace {

// Linux's bits, which the headers of older systems lack.
constexpr unsigned long kSdotBit = 1UL << 20;
constexpr unsigned long kI8mmBit = 1UL << 13;
constexpr unsigned long kBf16Bit = 1UL << 14;

}  // namespace

bool has_instructions(Engine engine) {
  switch (engine) {
    case Engine::kBfmmla:
      return (getauxval(AT_HWCAP2) & kBf16Bit) != 0;
    case Engine::kSdot:
      return (getauxval(AT_HWCAP) & kSdotBit) != 0;
    case Engine::kI8mm:
      return (getauxval(AT_HWCAP2) & kI8mmBit) != 0 && has_instructions(Engine::kSdot);
    default:
      return false;
  }
}

bool has_usual_order(Engine /*engine*/) { return true; }

Engine fastest_bf16_engine() { return can_run(Engine::kBfmmla) ? Engine::kBfmmla : Engine::kRounded; }

Engine fastest_int8_engine() {
  if (can_run(Engine::kI8mm)) return Engine::kI8mm;
  return can_run(Engine::kSdot) ? Engine::kSdot : Engine::kWideCodes;
}

}  // namespace stagecoach
