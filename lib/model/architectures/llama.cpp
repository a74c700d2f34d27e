#include <fmt/core.h>

#include <cmath>

#include "model/architectures/architectures.h"

namespace stagecoach {

BranchSpec gated_mlp(std::string norm, const std::array<std::string, 3>& modules, size_t inner, size_t width) {
  return {std::move(norm), {{{modules[0], inner}, {modules[1], inner}}}, {{{modules[2], width}}}};
}

ModelSpec llama_family(const Config& config, std::string class_name, LlamaDefaults defaults) {
  ModelSpec spec;
  spec.class_name = std::move(class_name);
  spec.vocab_size = config.size("vocab_size", defaults.vocab_size);
  spec.width = config.size("hidden_size", defaults.width);
  spec.blocks = config.size("num_hidden_layers", defaults.blocks, kMostBlocks);
  spec.positions = config.size("max_position_embeddings", defaults.positions);
  spec.tied = config.flag("tie_word_embeddings", defaults.tied);
  const auto pad =
      config.mentions("pad_token_id") ? config.index("pad_token_id", spec.vocab_size) : defaults.padding_token;
  if (pad) spec.padding_token = static_cast<Token>(*pad);

  spec.body_prefix = "model.";
  spec.token_table = "embed_tokens";
  spec.block_prefix = "layers.";
  spec.final_norm = "norm";

  const size_t heads = config.size("num_attention_heads", defaults.heads);
  // An explicit null means one for each query head, whatever the default.
  const bool derived = defaults.kv_heads == 0 || config.mentions("num_key_value_heads");
  const size_t kv_heads = config.size("num_key_value_heads", derived ? heads : defaults.kv_heads);
  if (heads % kv_heads != 0) {
    config.refuse("num_key_value_heads", fmt::format("it ({}) must divide the {} attention heads", kv_heads, heads));
  }
  const size_t head_dim = config.size("head_dim", defaults.head_dim > 0 ? defaults.head_dim : spec.width / heads, 4096);
  if (head_dim == 0 || head_dim % 2 != 0) {
    config.refuse("head_dim", fmt::format("RoPE needs it even, not {}", head_dim));
  }
  spec.default_block.attention_shape = {heads, kv_heads, head_dim, 1 / std::sqrt(static_cast<float>(head_dim))};
  if (defaults.rope) set_rope(config, rope_settings(config), *defaults.rope, spec.positions, spec.default_block);
  spec.default_block.attention = {"input_layernorm",
                                  {{{"self_attn.q_proj", heads * head_dim},
                                    {"self_attn.k_proj", kv_heads * head_dim},
                                    {"self_attn.v_proj", kv_heads * head_dim}}},
                                  {{{"self_attn.o_proj", spec.width}}}};

  spec.default_block.mlp = gated_mlp("post_attention_layernorm", {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"},
                                     config.size("intermediate_size", defaults.mlp_width), spec.width);
  spec.default_block.activation = config.activation("hidden_act", "silu");

  spec.norm_epsilon = static_cast<float>(config.number("rms_norm_eps", defaults.norm_epsilon));
  spec.initial_deviation = static_cast<float>(config.number("initializer_range", 0.02));
  spec.initial_project_deviation = spec.initial_deviation;
  return spec;
}

void read_biases(const Config& config, ModelSpec& spec, bool mlp) {
  spec.default_block.attention.expand.bias = spec.default_block.attention.project.bias =
      config.flag("attention_bias", false);
  if (mlp) spec.default_block.mlp.expand.bias = spec.default_block.mlp.project.bias = config.flag("mlp_bias", false);
}

ModelSpec llama(const Config& config) {
  ModelSpec spec =
      llama_family(config, "LlamaForCausalLM", {.vocab_size = 32000, .mlp_width = 11008, .positions = 2048});
  read_biases(config, spec, true);
  return spec;
}

}  // namespace stagecoach
