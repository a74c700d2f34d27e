#include "kernels/engine.h"

#include <cpuid.h>
#include <hwy/targets.h>

#include "base/error.h"
#include "base/strings.h"
#include "kernels/amx.h"
#include "kernels/onednn.h"

namespace stagecoach {
namespace {

const char* variable_for(Precision precision) {
  return precision == Precision::kBf16 ? "STAGECOACH_BF16_ENGINE" : "STAGECOACH_INT8_ENGINE";
}

Engine overriding_engine(Precision precision, const std::string& name) {
  std::vector<std::string> usable;
  for (const Engine engine : kEngines) {
    if (precision_of(engine) != precision || !can_run(engine)) continue;
    if (to_string(engine) == name) return engine;
    usable.emplace_back(to_string(engine));
  }
  throw InputError("{}={} is no engine of this CPU. Use {}, or unset it.", variable_for(precision), name,
                   join(usable, " or "));
}

bool has_avx512() { return (hwy::SupportedTargets() & HWY_AVX3) != 0; }

bool has_avx_vnni() {
  std::array<unsigned, 4> registers{};
  auto& [a, b, c, d] = registers;
  return (hwy::SupportedTargets() & HWY_AVX2) != 0 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI) != 0;
}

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

}  // namespace

std::string_view to_string(Engine engine) {
  constexpr std::array kNames{"f32", "rounded", "avx512-bf16", "onednn", "amx", "widened", "vnni", "onednn-int8"};
  return kNames.at(static_cast<size_t>(engine));
}

std::optional<Engine> engine_named(std::string_view name) {
  for (const Engine engine : kEngines) {
    if (to_string(engine) == name) return engine;
  }
  return std::nullopt;
}

bool can_run(Engine engine) {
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
      return true;
  }
}

Engine engine_for(Precision precision) {
  if (precision == Precision::kF32) return Engine::kFloats;
  if (const auto name = environment(variable_for(precision))) return overriding_engine(precision, *name);
  return precision == Precision::kBf16 ? fastest_bf16_engine() : fastest_int8_engine();
}

bool is_allowed(Engine engine) {
  const Precision precision = precision_of(engine);
  if (precision != Precision::kF32 && environment(variable_for(precision))) return engine == engine_for(precision);
  // Without AMX, oneDNN would sum in another order.
  return can_run(engine) && (engine != Engine::kOneDnn || onednn_has_amx());
}

}  // namespace stagecoach
