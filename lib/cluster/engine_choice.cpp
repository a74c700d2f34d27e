#include "cluster/engine_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/machine.h"

namespace stagecoach {
namespace {

/// The first rank that does not, if there is one.
const EngineOffer* first_to_forbid(std::span<const EngineOffer> ranks, Engine engine) {
  const auto found = std::ranges::find_if(
      ranks, [&](const EngineOffer& rank) { return std::ranges::count(rank.allowed, engine) == 0; });
  return found == ranks.end() ? nullptr : &*found;
}

EngineChoice choose_afresh(std::span<const EngineOffer> ranks, std::optional<Precision> precision) {
  const Engine first = ranks.front().bf16;
  const auto odd = std::ranges::find_if(
      ranks, [&](const EngineOffer& rank) { return rank.bf16 == Engine::kRounded || rank.bf16 != first; });
  const Engine floats = odd == ranks.end() ? first : Engine::kFloats;
  if (precision == Precision::kF32) return {};
  if (precision == Precision::kInt8) {
    // Each of these needs the instructions of the one before.
    return {Engines::around(floats, std::ranges::min(ranks, {}, &EngineOffer::int8).int8)};
  }
  if (!precision || odd == ranks.end()) return {Engines::around(floats)};
  return {Engines::around(Engine::kRounded),
          fmt::format("{} has {}, so the factors are rounded and then multiplied in float32, which is slower than f32. "
                      "Use --precision auto.",
                      odd->host,
                      odd->bf16 == Engine::kRounded ? "no fast bfloat16 instructions"
                                                    : "other bfloat16 instructions than " + ranks.front().host)};
}

}  // namespace

EngineOffer EngineOffer::here() {
  EngineOffer offer{host_name(), engine_for(Precision::kBf16), engine_for(Precision::kInt8), {}};
  std::ranges::copy_if(kEngines, std::back_inserter(offer.allowed), is_allowed);
  return offer;
}

EngineChoice choose_engines(std::span<const EngineOffer> ranks, std::optional<Precision> precision,
                            const std::optional<Engines>& began) {
  EngineChoice fresh = choose_afresh(ranks, precision);
  if (!began || began->precision() != precision) return fresh;
  // The engines for 8 bits agree to the bit, so any will do.
  const Engines kept{began->floats, began->small, fresh.engines.integers};
  if (kept == fresh.engines) return fresh;
  const EngineOffer* unable = first_to_forbid(ranks, kept.floats);
  if (!unable) return {kept};
  fresh.warning = fmt::format(
      "the run has used the engine {}, which {} cannot. It goes on with {}, which rounds differently, so its weights "
      "will not have the hash of an unbroken run.{}",
      to_string(kept.floats), unable->host, to_string(fresh.engines.floats), fresh.warning ? " " + *fresh.warning : "");
  return fresh;
}

}  // namespace stagecoach
