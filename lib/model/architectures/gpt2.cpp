#include <fmt/core.h>

#include <cmath>

#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec gpt2(const Config& config) {
  ModelSpec spec;
  spec.class_name = "GPT2LMHeadModel";
  spec.vocab_size = config.size("vocab_size", 50257);
  spec.width = config.size("hidden_size", config.size("n_embd", 768));
  spec.blocks = config.size("num_hidden_layers", config.size("n_layer", 12, kMostBlocks), kMostBlocks);
  spec.positions = config.size("max_position_embeddings", config.size("n_positions", 1024));
  spec.tied = config.flag("tie_word_embeddings", true);

  spec.body_prefix = "transformer.";
  spec.token_table = "wte";
  spec.position_table = "wpe";
  spec.block_prefix = "h.";
  spec.final_norm = "ln_f";

  config.pass_over("n_head");
  const size_t heads =
      config.heads(config.has("num_attention_heads") ? "num_attention_heads" : "n_head", 12, spec.width);
  const size_t head_dim = spec.width / heads;
  const float scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(static_cast<float>(head_dim)) : 1;
  spec.default_block.attention_shape = {heads, heads, head_dim, scale};
  spec.default_block.scale_by_depth = config.flag("scale_attn_by_inverse_layer_idx", false);
  spec.default_block.attention = {
      "ln_1", {{{"attn.c_attn", 3 * spec.width}}, true}, {{{"attn.c_proj", spec.width}}, true}};

  const size_t inner = config.size("n_inner", 4 * spec.width);
  spec.default_block.mlp = {"ln_2", {{{"mlp.c_fc", inner}}, true}, {{{"mlp.c_proj", spec.width}}, true}};
  spec.default_block.activation = config.activation("activation_function", "gelu_new");

  spec.layer_norm = true;
  spec.norm_epsilon = static_cast<float>(config.number("layer_norm_epsilon", 1e-5));
  spec.transposed_weights = true;
  spec.residual_dropout = true;
  spec.initial_deviation = static_cast<float>(config.number("initializer_range", 0.02));
  spec.initial_project_deviation = spec.initial_deviation / std::sqrt(static_cast<float>(2 * spec.blocks));
  return spec;
}

}  // namespace stagecoach
