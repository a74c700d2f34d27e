#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

ModelSpec qwen(const Config& config, std::string class_name, size_t head_dim) {
  return llama_family(
      config, std::move(class_name),
      {.vocab_size = 151936, .mlp_width = 22016, .positions = 32768, .kv_heads = 32, .head_dim = head_dim});
}

ModelSpec with_qwen_windows(const Config& config, ModelSpec spec) {
  const double full_blocks = config.number("max_window_layers", 28);
  const std::vector<bool> slides = blocks_of_type(config, spec.blocks, "sliding_attention", [&](size_t block) {
    return static_cast<double>(block) >= full_blocks;
  });
  config.pass_over("sliding_window");
  if (config.flag("use_sliding_window", false)) set_windows(spec, sliding_window(config), slides);
  return spec;
}

}  // namespace

ModelSpec qwen2(const Config& config) {
  ModelSpec spec = qwen(config, "Qwen2ForCausalLM", 0);
  spec.default_block.attention.expand.bias = true;
  // `transformers` does not read it, and the files' tensors tell whether the biases are there.
  config.pass_over("attention_bias");
  return with_qwen_windows(config, spec);
}

ModelSpec qwen3(const Config& config) {
  ModelSpec spec = qwen(config, "Qwen3ForCausalLM", 128);
  read_biases(config, spec);
  spec.default_block.query_norm = "self_attn.q_norm";
  spec.default_block.key_norm = "self_attn.k_norm";
  return with_qwen_windows(config, spec);
}

}  // namespace stagecoach
