#include <fmt/core.h>

#include "model/architectures/architectures.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {
MixtureSpec counted_experts(const Config& config, MixtureSpec usual, const std::string& chosen_key) {
  constexpr size_t kMostExperts = 4096;
  usual.experts =
      config.size("num_local_experts", config.size("num_experts", usual.experts, kMostExperts), kMostExperts);
  size_t& chosen = usual.router.routing.chosen;
  chosen = config.size(chosen_key, chosen);
  if (chosen == 0 || chosen > usual.experts) {
    config.refuse(chosen_key, fmt::format("there are {} experts", usual.experts));
  }
  // --router-loss stands in their place, and the start of a run says so.
  for (const char* key : {"output_router_logits", "router_aux_loss_coef"}) config.pass_over(key);
  return usual;
}

BranchSpec& add_mixture(ModelSpec& spec, size_t block, const MixtureSpec& mixture) {
  ++spec.mixture_blocks;
  spec.mixture = mixture;
  spec.experts_module = mixture.prefix + "experts";
  return spec.vary(block).mlp = {
             .norm = spec.default_block.mlp.norm,
             .expand = {},
             .project = {},
             .sublayer = [mixture](const SublayerPlace& place) { return make_mixture(place, mixture); }};
}

ModelSpec with_experts(const Config& config, ModelSpec spec, const MixtureSpec& usual,
                       FunctionRef<bool(size_t)> routes) {
  const MixtureSpec mixture = counted_experts(config, usual);
  for (size_t block = 0; block < spec.blocks; ++block) {
    if (routes(block)) add_mixture(spec, block, mixture);
  }
  return spec;
}

namespace {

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
  spec = with_experts(config, spec, {"block_sparse_moe.", 8, mlp_width_of(spec), {{2, true}}, {"w1", "w3"}, "w2"});
  spec.experts_module = "mlp.experts";
  return spec;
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
  return with_experts(config, spec, {"mlp.", 64, mlp_width_of(spec), {{8, config.flag("norm_topk_prob", false)}}});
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
      config, spec,
      {"mlp.", 128, config.size("moe_intermediate_size", 768), {{8, config.flag("norm_topk_prob", false)}}},
      [&](size_t block) { return (block + 1) % period == 0 && std::ranges::count(dense, std::to_string(block)) == 0; });
}

}  // namespace stagecoach
