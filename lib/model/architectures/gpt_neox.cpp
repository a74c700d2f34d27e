#include <fmt/core.h>

#include <cmath>

#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec gpt_neox(const Config& config) {
  ModelSpec spec;
  spec.class_name = "GPTNeoXForCausalLM";
  spec.vocab_size = config.size("vocab_size", 50432);
  spec.width = config.size("hidden_size", 6144);
  spec.blocks = config.size("num_hidden_layers", 44, kMostBlocks);
  spec.positions = config.size("max_position_embeddings", 2048);
  spec.tied = config.flag("tie_word_embeddings", false);
  spec.body_prefix = "gpt_neox.";
  spec.token_table = "embed_in";
  spec.block_prefix = "layers.";
  spec.final_norm = "final_layer_norm";
  spec.stored_prefixes = {{"lm_head.", "embed_out."}};

  const size_t heads = config.heads("num_attention_heads", 64, spec.width);
  const size_t head_dim = spec.width / heads;
  spec.default_block.attention_shape = {heads, heads, head_dim, 1 / std::sqrt(static_cast<float>(head_dim))};
  spec.default_block.qkv_order = BlockSpec::QkvOrder::kByHead;
  set_rope(config, rope_settings(config), {.share = 0.25, .theta_key = "rotary_emb_base", .share_key = "rotary_pct"},
           spec.positions, spec.default_block);
  const bool bias = config.flag("attention_bias", true);
  spec.default_block.attention = {"input_layernorm",
                                  {{{"attention.query_key_value", 3 * spec.width}}, bias},
                                  {{{"attention.dense", spec.width}}, bias}};
  spec.default_block.mlp = {"post_attention_layernorm",
                            {{{"mlp.dense_h_to_4h", config.size("intermediate_size", 24576)}}, true},
                            {{{"mlp.dense_4h_to_h", spec.width}}, true}};
  spec.default_block.activation = config.activation("hidden_act", "gelu");
  spec.default_block.parallel = config.flag("use_parallel_residual", true);
  spec.layer_norm = true;
  spec.norm_epsilon = static_cast<float>(config.number("layer_norm_eps", 1e-5));
  spec.initial_deviation = spec.initial_project_deviation =
      static_cast<float>(config.number("initializer_range", 0.02));
  // `transformers` 4 wrote these two beside the names that are read.
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (config.mentions("rotary_pct") && config.mentions("rotary_emb_base")) config.pass_over(key);
  }
  return spec;
}

}  // namespace stagecoach
