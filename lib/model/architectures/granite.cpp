#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec granite(const Config& config) {
  ModelSpec spec =
      llama_family(config, "GraniteForCausalLM", {.vocab_size = 32000, .mlp_width = 11008, .positions = 2048});
  read_biases(config, spec, true);
  const auto factor = [&](const char* key) { return static_cast<float>(config.number(key, 1)); };
  if (factor("logits_scaling") == 0) config.refuse("logits_scaling", "the logits are divided by it");
  spec.embedding_scale = factor("embedding_multiplier");
  spec.default_block.attention_shape.scale = factor("attention_multiplier");
  spec.default_block.attention.scale = spec.default_block.mlp.scale = factor("residual_multiplier");
  spec.logit_scale = 1 / factor("logits_scaling");
  return spec;
}

}  // namespace stagecoach
