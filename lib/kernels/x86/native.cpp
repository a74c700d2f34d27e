#include "kernels/native.h"

#include <cpuid.h>
#include <hwy/targets.h>

#include "kernels/x86/amx.h"
#include "kernels/x86/onednn.h"

namespace stagecoach {
namespace {

bool has_avx512() { return (hwy::SupportedTargets() & HWY_AVX3) != 0; }

bool has_avx_vnni() {
  std::array<unsigned, 4> registers{};
  auto& [a, b, c, d] = registers;
  return (hwy::SupportedTargets() & HWY_AVX2) != 0 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI) != 0;
}

}  // namespace

bool has_instructions(Engine engine) {
  switch (engine) {
    case Engine::kDotPairs:
    case Engine::kOneDnn:
      return has_avx512() && __builtin_cpu_supports("avx512bf16");
    case Engine::kAmx:
      return has_avx512() && has_amx();
    case Engine::kVnni:
      return has_avx512() ? __builtin_cpu_supports("avx512vnni") : has_avx_vnni();
    case Engine::kOneDnnCodes:
      return has_avx512() && onednn_has_vnni();
    default:
      return false;
  }
}

// Without AMX, oneDNN would sum in another order.
bool has_usual_order(Engine engine) { return engine != Engine::kOneDnn || onednn_has_amx(); }

Engine fastest_bf16_engine() {
  if (!can_run(Engine::kDotPairs)) return Engine::kRounded;
  if (has_amx()) return Engine::kAmx;
  // From Sapphire Rapids on, Intel's dot product of pairs has half the rate of float32.
  return __builtin_cpu_is("amd") || __builtin_cpu_is("cooperlake") ? Engine::kDotPairs : Engine::kRounded;
}

Engine fastest_int8_engine() {
  if (!can_run(Engine::kVnni)) return Engine::kWideCodes;
  return can_run(Engine::kOneDnnCodes) && onednn_has_amx() ? Engine::kOneDnnCodes : Engine::kVnni;
}

size_t multiply_panel_by_matrices(const PanelProduct& product) {
  amx_multiply_panel(product);
  return product.c.rows;
}

double exercise_matrices(Engine /*engine*/, size_t rounds) { return exercise_amx(rounds); }

}  // namespace stagecoach
