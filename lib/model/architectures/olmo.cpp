#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

ModelSpec olmo(const Config& config, std::string class_name, std::optional<RopeDefaults> rope) {
  ModelSpec spec = llama_family(config, std::move(class_name),
                                {.vocab_size = 50304,
                                 .mlp_width = 11008,
                                 .positions = 2048,
                                 .norm_epsilon = 1e-5,
                                 .padding_token = 1,
                                 .rope = rope});
  read_biases(config, spec);
  spec.default_block.attention.norm = spec.default_block.mlp.norm = "";
  spec.default_block.attention.norm_after = "post_attention_layernorm";
  spec.default_block.mlp.norm_after = "post_feedforward_layernorm";
  spec.default_block.query_norm = "self_attn.q_norm";
  spec.default_block.key_norm = "self_attn.k_norm";
  spec.default_block.norms_span_heads = true;
  return spec;
}

}  // namespace

ModelSpec olmo2(const Config& config) { return olmo(config, "Olmo2ForCausalLM", RopeDefaults{}); }

ModelSpec olmo3(const Config& config) {
  ModelSpec spec = olmo(config, "Olmo3ForCausalLM", std::nullopt);
  const std::vector<bool> slides =
      blocks_of_type(config, spec.blocks, "sliding_attention", [](size_t block) { return block % 4 != 3; });
  set_windows(spec, sliding_window(config), slides);
  // `transformers` gives a top-level "rope_theta" to the full blocks alone.
  set_ropes_by_type(config, slides, {.theta = 5e5}, {.theta = 5e5, .theta_key = ""}, spec);
  return spec;
}

}  // namespace stagecoach
