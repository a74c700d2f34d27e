#include "model/architectures/architectures.h"

#include <algorithm>
#include <array>

#include "base/strings.h"

namespace stagecoach {
namespace {

struct Architecture {
  std::string_view model_type;
  ModelSpec (*describe)(const Config&);
};

constexpr std::array<Architecture, 5> kArchitectures{
    {{"gpt2", gpt2}, {"llama", llama}, {"mistral", mistral}, {"qwen2", qwen2}, {"qwen3", qwen3}}};

}  // namespace

ModelSpec model_spec(const Config& config) {
  const std::string type = config.text("model_type", "");
  const auto* const found = std::ranges::find(kArchitectures, type, &Architecture::model_type);
  if (found == kArchitectures.end()) {
    std::vector<std::string> known;
    known.reserve(kArchitectures.size());
    for (const Architecture& architecture : kArchitectures) known.emplace_back(architecture.model_type);
    config.refuse("model_type", "the architectures implemented are " + join(known, ", "));
  }
  if (config.has("quantization_config")) {
    config.refuse("quantization_config", "quantized weights are not implemented: use the F32, F16 or BF16 model");
  }
  for (const char* key : {"add_cross_attention", "pruned_heads"}) {
    if (config.has(key)) config.refuse(key, "that is not implemented");
  }
  if (!config.flag("is_causal", true)) config.refuse("is_causal", "only causal attention is implemented");

  ModelSpec spec = found->describe(config);
  spec.architecture = type;
  const std::string dtype = config.text("dtype", config.text("torch_dtype", ""));
  spec.stored_dtype = dtype == "bfloat16" ? Dtype::kBf16 : dtype == "float16" ? Dtype::kF16 : Dtype::kF32;
  return spec;
}

}  // namespace stagecoach
