#include "model/architectures/architectures.h"

namespace stagecoach {
namespace {

ModelSpec qwen(const Config& config, std::string class_name, size_t head_dim) {
  ModelSpec spec = llama_family(
      config, std::move(class_name),
      {.vocab_size = 151936, .mlp_width = 22016, .positions = 32768, .kv_heads = 32, .head_dim = head_dim});
  for (const std::string& type : config.items("layer_types")) {
    if (type != "full_attention" && type != "sliding_attention") {
      config.refuse("layer_types", "only full and sliding attention are implemented");
    }
  }
  // These matter only where they are read below.
  config.pass_over("sliding_window");
  config.pass_over("max_window_layers");
  const bool some_layer_slides = config.has("layer_types")
                                     ? config.lists("layer_types", "sliding_attention")
                                     : config.number("max_window_layers", 28) < static_cast<double>(spec.blocks);
  if (config.flag("use_sliding_window", false) && some_layer_slides) spec.sliding_window = sliding_window(config);
  return spec;
}

}  // namespace

ModelSpec qwen2(const Config& config) {
  ModelSpec spec = qwen(config, "Qwen2ForCausalLM", 0);
  spec.attention.expand.bias = true;
  return spec;
}

ModelSpec qwen3(const Config& config) {
  ModelSpec spec = qwen(config, "Qwen3ForCausalLM", 128);
  spec.attention.expand.bias = spec.attention.project.bias = config.flag("attention_bias", false);
  spec.query_norm = "self_attn.q_norm";
  spec.key_norm = "self_attn.k_norm";
  return spec;
}

}  // namespace stagecoach
