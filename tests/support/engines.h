#pragma once

#include "kernels/engine.h"

namespace stagecoach::test {

/// Every kind of model: in float32, in bfloat16, and in 8 bits beside each of those.
inline std::array<Engines, 4> assorted_engines() {
  const Engine bf16 = engine_for(Precision::kBf16);
  const Engine int8 = engine_for(Precision::kInt8);
  return {Engines(), Engines::around(bf16), Engines::around(Engine::kFloats, int8), Engines::around(bf16, int8)};
}

}  // namespace stagecoach::test
