#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec smollm3(const Config& config) {
  ModelSpec spec = llama_family(config, "SmolLM3ForCausalLM",
                                {.vocab_size = 128256,
                                 .mlp_width = 11008,
                                 .positions = 32768,
                                 .kv_heads = 4,
                                 .width = 2048,
                                 .blocks = 36,
                                 .heads = 16,
                                 .tied = true,
                                 .padding_token = 128004,
                                 .rope = RopeDefaults{.theta = 2e6}});
  read_biases(config, spec, true);
  // Despite its name, this list has a 1 for each block with RoPE.
  const std::vector<std::string> listed = config.items("no_rope_layers");
  if (!listed.empty() && listed.size() < spec.blocks) {
    config.refuse("no_rope_layers", "it must have an item for each block");
  }
  const size_t period = config.size("no_rope_layer_interval", 4);
  const auto lacks_rope = [&](size_t block) {
    return listed.empty() ? (block + 1) % period == 0 : listed[block] == "0" || listed[block] == "false";
  };
  for (size_t block = 0; block < spec.blocks; ++block) {
    if (lacks_rope(block)) spec.vary(block).rope_frequencies.clear();
  }
  config.pass_over("max_window_layers");
  const bool slides = config.flag("use_sliding_window", false);
  set_windows(spec, sliding_window(config, std::nullopt),
              blocks_of_type(config, spec.blocks, "sliding_attention",
                             [&](size_t block) { return slides && lacks_rope(block); }));
  return spec;
}

}  // namespace stagecoach
