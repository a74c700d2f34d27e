#include <fmt/core.h>

#include "model/architectures/architectures.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {
namespace {

/// Makes the MLP of each block that `routes` a mixture. `usual` has the defaults of the counts.
ModelSpec with_experts(
    const Config& config, ModelSpec spec, MixtureSpec usual,
    FunctionRef<bool(size_t)> routes = [](size_t) { return true; }) {
  constexpr size_t kMostExperts = 4096;
  usual.experts =
      config.size("num_local_experts", config.size("num_experts", usual.experts, kMostExperts), kMostExperts);
  usual.routing.chosen = config.size("num_experts_per_tok", usual.routing.chosen);
  if (usual.routing.chosen > usual.experts) {
    config.refuse("num_experts_per_tok", fmt::format("there are {} experts", usual.experts));
  }
  // --router-loss stands in their place, and the start of a run says so.
  for (const char* key : {"output_router_logits", "router_aux_loss_coef"}) config.pass_over(key);
  for (size_t block = 0; block < spec.blocks; ++block) {
    if (!routes(block)) continue;
    spec.vary(block).mlp = {spec.default_block.mlp.norm,
                            {},
                            {},
                            "",
                            1,
                            [usual](const SublayerPlace& place) { return make_mixture(place, usual); }};
    ++spec.mixture_blocks;
  }
  spec.routing = usual.routing;
  return spec;
}

size_t mlp_width_of(const ModelSpec& spec) { return spec.default_block.mlp.expand.modules.front().outputs; }

}  // namespace

ModelSpec mixtral(const Config& config) {
  ModelSpec spec = llama_family(config, "MixtralForCausalLM",
                                {.vocab_size = 32000,
                                 .mlp_width = 14336,
                                 .positions = 131072,
                                 .kv_heads = 8,
                                 .norm_epsilon = 1e-5,
                                 .rope = RopeDefaults{.theta = 1e6}});
  spec.default_block.sliding_window = sliding_window(config, std::nullopt);
  if (config.number("router_jitter_noise", 0) > 0) config.refuse("router_jitter_noise", "only 0 is implemented");
  return with_experts(config, spec, {"block_sparse_moe.", 8, mlp_width_of(spec), {2, true}, "w1", "w3", "w2"});
}

ModelSpec olmoe(const Config& config) {
  ModelSpec spec = llama_family(config, "OlmoeForCausalLM",
                                {.vocab_size = 50304,
                                 .mlp_width = 2048,
                                 .positions = 4096,
                                 .width = 2048,
                                 .blocks = 16,
                                 .heads = 16,
                                 .norm_epsilon = 1e-5,
                                 .padding_token = 1});
  read_biases(config, spec);
  spec.default_block.query_norm = "self_attn.q_norm";
  spec.default_block.key_norm = "self_attn.k_norm";
  spec.default_block.norms_span_heads = true;
  if (config.has("clip_qkv")) config.refuse("clip_qkv", "only null is implemented");
  return with_experts(config, spec, {"mlp.", 64, mlp_width_of(spec), {8, config.flag("norm_topk_prob", false)}});
}

ModelSpec qwen3_moe(const Config& config) {
  if (!config.flag("use_qk_norm", true)) config.refuse("use_qk_norm", "Qwen3's queries and keys always have norms");
  ModelSpec spec = llama_family(
      config, "Qwen3MoeForCausalLM",
      {.vocab_size = 151936, .mlp_width = 6144, .positions = 32768, .kv_heads = 4, .width = 2048, .blocks = 24});
  read_biases(config, spec);
  spec.default_block.query_norm = "self_attn.q_norm";
  spec.default_block.key_norm = "self_attn.k_norm";
  for (const char* key : {"sliding_window", "max_window_layers"}) config.pass_over(key);
  if (config.flag("use_sliding_window", false)) spec.default_block.sliding_window = sliding_window(config);
  const std::vector<std::string> dense = config.items("mlp_only_layers");
  const size_t period = config.size("decoder_sparse_step", 1);
  return with_experts(
      config, spec, {"mlp.", 128, config.size("moe_intermediate_size", 768), {8, config.flag("norm_topk_prob", false)}},
      [&](size_t block) { return (block + 1) % period == 0 && std::ranges::count(dense, std::to_string(block)) == 0; });
}

}  // namespace stagecoach
