#include "cluster/engine_choice.h"

#include <doctest/doctest.h>

#include "support/scratch.h"

namespace stagecoach::test {
namespace {

using enum Engine;

EngineOffer avx2_host() { return {"avx2"}; }
EngineOffer zen_host() { return {"zen", kDotPairs, kVnni, {kFloats, kRounded, kDotPairs, kWideCodes, kVnni}}; }
EngineOffer amx_host() { return {"amx", kAmx, kOneDnnCodes, {kEngines.begin(), kEngines.end()}}; }
/// It has AVX512-BF16, which is slow there.
EngineOffer host_with_amx_hidden() { return {"hidden", kRounded, kVnni, zen_host().allowed}; }

EngineChoice choice_of(const std::vector<EngineOffer>& ranks, std::optional<Precision> precision = {},
                       const std::optional<Engines>& began = {}) {
  return choose_engines(ranks, precision, began);
}

TEST_CASE("auto takes bf16 only if every rank has the same fast engine, and never int8") {
  CHECK(choice_of({zen_host(), zen_host()}).engines == Engines{kDotPairs, kDotPairs});
  CHECK(choice_of({amx_host()}).engines == Engines{kAmx, kAmx});
  for (const EngineOffer& other : {avx2_host(), host_with_amx_hidden(), amx_host()}) {
    CHECK(choice_of({zen_host(), other}).engines == Engines());
    CHECK(!choice_of({zen_host(), other}).warning);
    const EngineChoice asked = choice_of({zen_host(), other}, Precision::kBf16);
    CHECK(asked.engines == Engines{kRounded, kRounded});
    CHECK(contains(asked.warning.value_or(""), other.host + " has "));
  }
  CHECK(choice_of({host_with_amx_hidden()}).engines == Engines());
}

TEST_CASE("int8 takes the best engine that all ranks have, and auto's for the other products") {
  CHECK(choice_of({zen_host()}, Precision::kInt8).engines == Engines{kDotPairs, kDotPairs, kVnni});
  CHECK(choice_of({amx_host(), zen_host()}, Precision::kInt8).engines == Engines{kFloats, kFloats, kVnni});
  CHECK(choice_of({amx_host(), avx2_host()}, Precision::kInt8).engines == Engines{kFloats, kFloats, kWideCodes});
}

TEST_CASE("a resume keeps its engines where it can, and otherwise says so") {
  const Engines on_zen{kDotPairs, kDotPairs};
  CHECK(choice_of({amx_host()}, Precision::kBf16, on_zen).engines == on_zen);
  CHECK(choice_of({amx_host()}, Precision::kBf16, Engines{kOneDnn, kRounded}).engines == Engines{kOneDnn, kRounded});
  CHECK(choice_of({zen_host()}, Precision::kInt8, Engines{kFloats, kFloats, kWideCodes}).engines ==
        Engines{kFloats, kFloats, kVnni});
  CHECK(choice_of({zen_host()}, Precision::kF32, on_zen).engines == Engines());
  CHECK(choice_of({zen_host()}, Precision::kInt8, Engines()).engines.floats == kDotPairs);
  const EngineChoice moved = choice_of({zen_host(), avx2_host()}, Precision::kBf16, on_zen);
  CHECK(moved.engines.floats == kRounded);
  CHECK(contains(moved.warning.value_or(""), "the engine avx512-bf16, which avx2 cannot"));
}

}  // namespace
}  // namespace stagecoach::test
