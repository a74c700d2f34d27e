#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec mistral(const Config& config) {
  ModelSpec spec = llama_family(config, "MistralForCausalLM",
                                {.vocab_size = 32000, .mlp_width = 14336, .positions = 131072, .kv_heads = 8});
  set_windows(spec, sliding_window(config),
              blocks_of_type(config, spec.blocks, "sliding_attention", [](size_t) { return true; }));
  return spec;
}

ModelSpec ministral3(const Config& config) {
  ModelSpec spec = llama_family(config, "Ministral3ForCausalLM",
                                {.vocab_size = 131072,
                                 .mlp_width = 14336,
                                 .positions = 262144,
                                 .kv_heads = 8,
                                 .head_dim = 128,
                                 .blocks = 34,
                                 .norm_epsilon = 1e-5,
                                 .padding_token = 11,
                                 .rope = std::nullopt});
  constexpr std::string_view kUsualRope = R"({"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
    "mscale_all_dim": 1, "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1})";
  const bool given = config.has("rope_parameters") || config.has("rope_scaling");
  const Config rope = given ? rope_settings(config) : Config(kUsualRope, config.origin());
  set_rope(config, rope, {}, spec.positions, spec.default_block);
  rope.pass_over("max_position_embeddings");
  spec.default_block.query_growth = static_cast<float>(rope.number("llama_4_scaling_beta", 0));
  spec.default_block.query_growth_period = rope.size("original_max_position_embeddings", spec.positions);
  spec.default_block.sliding_window = sliding_window(config, std::nullopt);
  return spec;
}

}  // namespace stagecoach
