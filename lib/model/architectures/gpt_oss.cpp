#include <fmt/format.h>

#include "kernels/clamped_swiglu.h"
#include "model/architectures/architectures.h"

namespace stagecoach {

ModelSpec gpt_oss(const Config& config) {
  ModelSpec spec = llama_family(config, "GptOssForCausalLM",
                                {.vocab_size = 201088,
                                 .mlp_width = 2880,
                                 .positions = 131072,
                                 .kv_heads = 8,
                                 .head_dim = 64,
                                 .width = 2880,
                                 .blocks = 36,
                                 .heads = 64,
                                 .norm_epsilon = 1e-5,
                                 .rope = std::nullopt});
  BlockSpec& block = spec.default_block;
  block.attention.expand.bias = block.attention.project.bias = config.flag("attention_bias", true);
  block.sinks = "self_attn.sinks";
  const Config usual_rope(
      R"({"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096})",
      config.origin());
  const bool has_rope = config.has("rope_scaling") || config.has("rope_parameters");
  set_rope(config, has_rope ? rope_settings(config) : usual_rope, {.theta = 150000}, spec.positions, block);
  if (config.number("swiglu_limit", kSwigluLimit) != kSwigluLimit) {
    config.refuse("swiglu_limit", fmt::format("`transformers` always clamps at {}", kSwigluLimit));
  }
  // The published configs repeat two of their settings under these names.
  for (const char* key : {"experts_per_token", "initial_context_length"}) config.pass_over(key);
  set_windows(spec, sliding_window(config, 128),
              blocks_of_type(config, spec.blocks, "sliding_attention", [](size_t index) { return index % 2 == 0; }));
  spec.fuses_experts = true;
  return with_experts(config, spec,
                      {.prefix = "mlp.",
                       .experts = 128,
                       .width = block.mlp.expand.modules.front().outputs,
                       .router = {.routing = {4, true}, .module = "router", .bias = true},
                       .expand = {std::string(kExpertsGateUp)},
                       .clamped = true});
}

}  // namespace stagecoach
