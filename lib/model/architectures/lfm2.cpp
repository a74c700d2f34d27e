#include <algorithm>

#include "model/architectures/architectures.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {
namespace {

ModelSpec lfm2_family(const Config& config, std::string class_name, size_t width, size_t mlp_width) {
  ModelSpec spec = llama_family(config, std::move(class_name),
                                {.vocab_size = 65536,
                                 .mlp_width = mlp_width,
                                 .positions = 128000,
                                 .kv_heads = 8,
                                 .width = width,
                                 .tied = true,
                                 .padding_token = 0,
                                 .rope = RopeDefaults{.theta = 1e6}});
  spec.tied = config.flag("tie_embedding", spec.tied);
  spec.norm_epsilon = static_cast<float>(config.number("norm_eps", 1e-5));
  spec.final_norm = "embedding_norm";
  BlockSpec& block = spec.default_block;
  if (block.activation != Activation::kSilu) config.refuse("hidden_act", "LFM2 always uses SiLU");
  block.attention.norm = "operator_norm";
  block.attention.project = {{{"self_attn.out_proj", spec.width}}};
  block.query_norm = "self_attn.q_layernorm";
  block.key_norm = "self_attn.k_layernorm";
  block.mlp = gated_mlp("ffn_norm", {"feed_forward.w1", "feed_forward.w3", "feed_forward.w2"}, mlp_width, spec.width);
  // The published configs repeat their sizes under these names, or say how the first weights were drawn.
  for (const char* key :
       {"block_dim", "block_norm_eps", "conv_dim", "conv_dim_out", "num_heads", "block_mlp_init_scale",
        "block_out_init_scale", "block_use_xavier_init", "conv_use_xavier_init"}) {
    config.pass_over(key);
  }
  if (const double theta = block.rope_origin.theta; config.number("theta", theta) != theta) {
    config.refuse("theta", "releases of `transformers` differ on it. Give it as \"rope_theta\"");
  }
  for (const char* key : {"block_use_swiglu", "use_pos_enc"}) {
    if (!config.flag(key, true)) config.refuse(key, "`transformers` has LFM2 only with that");
  }

  const size_t taps = config.size("conv_L_cache", 3, 256);
  const bool bias = config.flag("conv_bias", false);
  const BranchSpec convolving{
      .norm = block.attention.norm,
      .expand = {{{"conv.in_proj", 3 * spec.width}}, bias},
      .project = {{{"conv.out_proj", spec.width}}, bias},
      .sublayer = [taps](const SublayerPlace& place) { return make_short_convolution(place, "conv.conv", taps); }};
  const std::vector<std::string> attending = config.items("full_attn_idxs");
  const bool listed = config.has("full_attn_idxs");
  const std::vector<bool> convolves = blocks_of_type(config, spec.blocks, "conv", [&](size_t index) {
    return listed && std::ranges::count(attending, std::to_string(index)) == 0;
  });
  for (size_t index = 0; index < spec.blocks; ++index) {
    if (convolves[index]) spec.vary(index).attention = convolving;
  }
  return spec;
}

}  // namespace

ModelSpec lfm2(const Config& config) {
  size_t width = config.size("block_ff_dim", config.size("intermediate_size", 12288));
  const size_t multiple = config.size("block_multiple_of", 256);
  constexpr const char* kFactor = "block_ffn_dim_multiplier";
  const bool null_factor = config.mentions(kFactor) && !config.has(kFactor);
  const double factor = config.number(kFactor, 1);
  if (factor > 1024) config.refuse(kFactor, "it must be at most 1024");
  if (config.flag("block_auto_adjust_ff_dim", true)) {
    width = 2 * width / 3;
    if (!null_factor) width = round_up(static_cast<size_t>(factor * static_cast<double>(width)), multiple);
  }
  if (width == 0) config.refuse("block_auto_adjust_ff_dim", "that leaves the MLP no width");
  return lfm2_family(config, "Lfm2ForCausalLM", 2560, width);
}

ModelSpec lfm2_moe(const Config& config) {
  if (!config.has("layer_types")) config.refuse("layer_types", "it must say which blocks have attention");
  ModelSpec spec = lfm2_family(config, "Lfm2MoeForCausalLM", 2048, config.size("intermediate_size", 7168));
  const RouterSpec router{.routing = {.chosen = 4, .normalized = config.flag("norm_topk_prob", true), .sigmoid = true},
                          .favour = config.flag("use_expert_bias", true) ? "expert_bias" : "",
                          .scale = static_cast<float>(config.number("routed_scaling_factor", 1))};
  const double dense = config.number("num_dense_layers", 2);
  return with_experts(config, spec,
                      {"feed_forward.", 32, config.size("moe_intermediate_size", 1792), router, {"w1", "w3"}, "w2"},
                      [&](size_t block) { return static_cast<double>(block) >= dense; });
}

}  // namespace stagecoach
