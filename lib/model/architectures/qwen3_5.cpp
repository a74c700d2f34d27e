#include "model/architectures/architectures.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {

namespace {

ModelSpec qwen3_5_family(const Config& config, std::string class_name, size_t width, size_t blocks, size_t kv_heads) {
  ModelSpec spec = llama_family(config, std::move(class_name),
                                {.vocab_size = 248320,
                                 .mlp_width = 12288,
                                 .positions = 32768,
                                 .kv_heads = kv_heads,
                                 .head_dim = 256,
                                 .width = width,
                                 .blocks = blocks,
                                 .heads = 16,
                                 .rope = std::nullopt});
  read_biases(config, spec);
  spec.norm_offset = 1;
  spec.default_block.query_norm = "self_attn.q_norm";
  spec.default_block.key_norm = "self_attn.k_norm";
  spec.default_block.qkv_order = BlockSpec::QkvOrder::kGatedQueries;
  spec.default_block.attention.expand.modules.front().outputs *= 2;
  if (!config.flag("attn_output_gate", true)) config.refuse("attn_output_gate", "Qwen3.5's attention is always gated");
  if (const std::string gate = config.text("output_gate_type", "swish"); gate != "swish" && gate != "silu") {
    config.refuse("output_gate_type", "only swish is implemented");
  }
  const Config rope = rope_settings(config);
  set_rope(config, rope, {.share = 0.25}, spec.positions, spec.default_block);
  // These matter only for images, for predicting several tokens, or to other programs.
  for (const char* key : {"mrope_section", "mrope_interleaved"}) rope.pass_over(key);
  for (const char* key : {"mtp_use_dedicated_embeddings", "mamba_ssm_dtype", "mlp_only_layers"}) {
    config.pass_over(key);
  }

  const GatedDeltaSpec delta{
      "linear_attn.",
      {config.size("linear_num_key_heads", 16, 4096), config.size("linear_key_head_dim", 128, 4096),
       config.size("linear_num_value_heads", 32, 4096), config.size("linear_value_head_dim", 128, 4096)},
      config.size("linear_conv_kernel_dim", 4, 256)};
  spec.delta_shape = delta.shape;
  const DeltaShape& shape = delta.shape;
  if (shape.value_heads % shape.key_heads != 0) config.refuse("linear_num_key_heads", "it must divide the value heads");
  const BranchSpec recurrent{
      .norm = spec.default_block.attention.norm,
      .expand = {{{"linear_attn.in_proj_qkv", shape.qkv_width()},
                  {"linear_attn.in_proj_z", shape.value_width()},
                  {"linear_attn.in_proj_b", shape.value_heads},
                  {"linear_attn.in_proj_a", shape.value_heads}}},
      .project = {{{"linear_attn.out_proj", spec.width}}},
      .sublayer = [delta](const SublayerPlace& place) { return make_gated_delta(place, delta); }};
  const size_t period = config.size("full_attention_interval", 4);
  const std::vector<bool> linear =
      blocks_of_type(config, spec.blocks, "linear_attention", [&](size_t block) { return (block + 1) % period != 0; });
  for (size_t block = 0; block < spec.blocks; ++block) {
    if (linear[block]) spec.vary(block).attention = recurrent;
  }
  return spec;
}

}  // namespace

ModelSpec qwen3_5_text(const Config& config) { return qwen3_5_family(config, "Qwen3_5ForCausalLM", 4096, 32, 4); }

ModelSpec qwen3_5_moe_text(const Config& config) {
  ModelSpec spec = qwen3_5_family(config, "Qwen3_5MoeForCausalLM", 2048, 40, 2);
  if (!config.flag("norm_topk_prob", true)) config.refuse("norm_topk_prob", "Qwen3.5's weights always have a sum of 1");
  const MixtureSpec mixture =
      counted_experts(config, {"mlp.", 256, config.size("moe_intermediate_size", 512), {{8, true}}});
  BranchSpec shared =
      gated_mlp("", {"mlp.shared_expert.gate_proj", "mlp.shared_expert.up_proj", "mlp.shared_expert.down_proj"},
                config.size("shared_expert_intermediate_size", 512), spec.width);
  shared.expand.modules.push_back({"mlp.shared_expert_gate", 1});
  shared.sublayer = make_shared_expert;
  for (size_t block = 0; block < spec.blocks; ++block) {
    BranchSpec& branch = add_mixture(spec, block, mixture);
    branch.parts = {{.norm = "", .expand = {}, .project = {}, .sublayer = branch.sublayer}, shared};
    branch.sublayer = make_summed_parts;
  }
  return spec;
}

}  // namespace stagecoach
