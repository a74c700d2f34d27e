#include "kernels/engine.h"

#include <hwy/targets.h>

#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "kernels/onednn.h"

namespace stagecoach {
namespace {

constexpr const char* kVariable = "STAGECOACH_BF16_ENGINE";

Engine named_engine(const std::string& name) {
  std::vector<std::string> usable;
  for (const Engine engine : {Engine::kRounded, Engine::kDotPairs, Engine::kOneDnn}) {
    if (!can_run(engine)) continue;
    if (to_string(engine) == name) return engine;
    usable.emplace_back(to_string(engine));
  }
  throw InputError("{}={} is no engine of this CPU. Use {}, or unset it.", kVariable, name, join(usable, " or "));
}

}  // namespace

std::string_view to_string(Engine engine) {
  constexpr std::array kNames{"f32", "rounded", "avx512-bf16", "onednn"};
  return kNames.at(static_cast<size_t>(engine));
}

bool can_run(Engine engine) {
  if (engine == Engine::kFloats || engine == Engine::kRounded) return true;
  return (hwy::SupportedTargets() & HWY_AVX3) != 0 && __builtin_cpu_supports("avx512bf16");
}

Engine engine_for(Precision precision) {
  if (precision == Precision::kF32) return Engine::kFloats;
  if (const auto name = environment(kVariable)) return named_engine(*name);
  if (!can_run(Engine::kDotPairs)) return Engine::kRounded;
  return onednn_has_amx() ? Engine::kOneDnn : Engine::kDotPairs;
}

}  // namespace stagecoach
