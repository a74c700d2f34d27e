#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec phi3(const Config& config) {
  ModelSpec spec = llama_family(config, "Phi3ForCausalLM",
                                {.vocab_size = 32064,
                                 .mlp_width = 8192,
                                 .positions = 4096,
                                 .width = 3072,
                                 .norm_epsilon = 1e-5,
                                 .padding_token = 32000,
                                 .rope = RopeDefaults{.share = 1, .as_phi3 = true}});
  spec.default_block.mlp_width = spec.default_block.mlp.expand.modules.front().outputs;
  spec.default_block.attention.expand = {{{"self_attn.qkv_proj", spec.default_block.attention_shape.qkv_width()}}};
  spec.default_block.mlp.expand = {{{"mlp.gate_up_proj", 2 * spec.default_block.mlp_width}}};
  spec.default_block.sliding_window = sliding_window(config, std::nullopt);
  // Published configs have these, which `transformers` does not read.
  for (const char* key :
       {"attention_bias", "mlp_bias", "lm_head_bias", "full_attn_mod", "interpolate_factor", "auto_map"}) {
    if (std::string_view(key).ends_with("bias") && config.has(key)) config.refuse(key, "Phi-3 has no biases");
    config.pass_over(key);
  }
  config.pass_over("original_max_position_embeddings");
  return spec;
}

}  // namespace stagecoach
