#include <cmath>

#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec gemma_family(const Config& config, std::string class_name, GemmaSizes sizes,
                       std::optional<RopeDefaults> rope) {
  ModelSpec spec = llama_family(config, std::move(class_name),
                                {.vocab_size = sizes.vocab_size,
                                 .mlp_width = 9216,
                                 .positions = sizes.positions,
                                 .kv_heads = 4,
                                 .head_dim = 256,
                                 .width = 2304,
                                 .blocks = sizes.blocks,
                                 .heads = 8,
                                 .tied = true,
                                 .padding_token = 0,
                                 .rope = rope});
  read_biases(config, spec);
  spec.default_block.activation = config.activation("hidden_activation", "gelu_pytorch_tanh");
  spec.default_block.attention.norm_after = "post_attention_layernorm";
  spec.default_block.mlp.norm = "pre_feedforward_layernorm";
  spec.default_block.mlp.norm_after = "post_feedforward_layernorm";
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.width));
  return spec;
}

namespace {

ModelSpec gemma(const Config& config, std::string class_name, size_t vocab_size, size_t positions,
                std::optional<RopeDefaults> rope) {
  ModelSpec spec = gemma_family(config, std::move(class_name), {vocab_size, 26, positions}, rope);
  spec.default_block.attention_shape.scale =
      1 / std::sqrt(static_cast<float>(config.size("query_pre_attn_scalar", 256)));
  spec.norm_offset = 1;
  return spec;
}

/// A null means none.
float soft_cap(const Config& config, const std::string& key, double usual) {
  return static_cast<float>(config.number(key, config.mentions(key) ? 0 : usual));
}

}  // namespace

ModelSpec gemma2(const Config& config) {
  ModelSpec spec = gemma(config, "Gemma2ForCausalLM", 256000, 8192, RopeDefaults{});
  spec.default_block.attention_shape.soft_cap = soft_cap(config, "attn_logit_softcapping", 50);
  spec.logit_cap = soft_cap(config, "final_logit_softcapping", 30);
  config.pass_over("sliding_window_size");
  set_windows(spec, sliding_window(config),
              blocks_of_type(config, spec.blocks, "sliding_attention", [](size_t block) { return block % 2 == 0; }));
  return spec;
}

ModelSpec gemma3_text(const Config& config) {
  ModelSpec spec = gemma(config, "Gemma3ForCausalLM", 262208, 131072, std::nullopt);
  if (config.has("attn_logit_softcapping")) {
    config.refuse("attn_logit_softcapping", "`transformers` leaves it out for Gemma 3");
  }
  spec.logit_cap = soft_cap(config, "final_logit_softcapping", 0);
  spec.default_block.query_norm = "self_attn.q_norm";
  spec.default_block.key_norm = "self_attn.k_norm";
  config.pass_over("_sliding_window_pattern");
  const size_t period = config.size("sliding_window_pattern", 6);
  const std::vector<bool> slides =
      blocks_of_type(config, spec.blocks, "sliding_attention", [&](size_t block) { return (block + 1) % period != 0; });
  set_windows(spec, sliding_window(config), slides);
  set_ropes_by_type(config, slides, {.theta = 1e6}, {.theta_key = "rope_local_base_freq"}, spec);
  return spec;
}

}  // namespace stagecoach
