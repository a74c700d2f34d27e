#include "kernels/engine.h"

#include "base/error.h"
#include "base/strings.h"
#include "kernels/native.h"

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

}  // namespace

std::string_view to_string(Engine engine) {
  constexpr std::array kNames{"f32",     "rounded", "avx512-bf16", "onednn", "amx", "bfmmla",
                              "widened", "vnni",    "onednn-int8", "sdot",   "i8mm"};
  return kNames.at(static_cast<size_t>(engine));
}

std::optional<Engine> engine_named(std::string_view name) {
  for (const Engine engine : kEngines) {
    if (to_string(engine) == name) return engine;
  }
  return std::nullopt;
}

bool can_run(Engine engine) {
  return engine == Engine::kFloats || engine == Engine::kRounded || engine == Engine::kWideCodes ||
         has_instructions(engine);
}

Engine engine_for(Precision precision) {
  if (precision == Precision::kF32) return Engine::kFloats;
  if (const auto name = environment(variable_for(precision))) return overriding_engine(precision, *name);
  return precision == Precision::kBf16 ? fastest_bf16_engine() : fastest_int8_engine();
}

bool is_allowed(Engine engine) {
  const Precision precision = precision_of(engine);
  if (precision != Precision::kF32 && environment(variable_for(precision))) return engine == engine_for(precision);
  return can_run(engine) && has_usual_order(engine);
}

}  // namespace stagecoach
