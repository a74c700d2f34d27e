#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/engine.h"

namespace stagecoach {

/// What one rank can multiply with.
struct EngineOffer {
  std::string host;
  /// Its `engine_for` each.
  Engine bf16 = Engine::kRounded;
  Engine int8 = Engine::kWideCodes;
  /// Those that it can run, and that no variable rules out.
  std::vector<Engine> allowed{Engine::kFloats, Engine::kRounded, Engine::kWideCodes};

  static EngineOffer here();
};

struct EngineChoice {
  Engines engines;
  std::optional<std::string> warning{};
};

/// The engines of all ranks alike, so that no result depends on which rank holds a layer. Without a `precision`, it is
/// bf16 if they all have the same fast engine for that. A resume keeps those that its run `began` with, if they have
/// the precision that is asked for and every rank allows them.
EngineChoice choose_engines(std::span<const EngineOffer> ranks, std::optional<Precision> precision,
                            const std::optional<Engines>& began = {});

}  // namespace stagecoach
