#include <fmt/format.h>

#include <cmath>

#include "base/units.h"
#include "model/architectures/architectures.h"
#include "model/layer_index.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {
namespace {

/// A whole number that may be 0.
size_t count_in(const Config& config, const std::string& key, size_t fallback, size_t most) {
  const bool none = config.number(key, config.mentions(key) ? 0 : static_cast<double>(fallback)) == 0;
  return none ? 0 : config.size(key, fallback, most);
}

/// Published configs give the global blocks' heads once, and `transformers` saves them for each block, in `by_block`.
AttentionShape heads_of(const Config& config, const Config& by_block, size_t block, bool slides, AttentionShape shape) {
  const size_t global_dim = config.size("global_head_dim", 512, 4096);
  const size_t global_kv_heads = config.size("num_global_key_value_heads", shape.kv_heads);
  if (!config.mentions("per_layer_config") && !slides) {
    shape.head_dim = global_dim;
    if (config.flag("attention_k_eq_v", false)) shape.kv_heads = global_kv_heads;
  }
  for (const std::string& key : config.keys_of("per_layer_config")) {
    if (parse_count(key) != block) continue;
    const Config own = by_block.object(key);
    shape.head_dim = own.size("head_dim", shape.head_dim, 4096);
    shape.kv_heads = own.size("num_key_value_heads", shape.kv_heads);
  }
  if (shape.head_dim % 2 != 0 || shape.heads % shape.kv_heads != 0) {
    config.refuse(config.mentions("per_layer_config") ? "per_layer_config"
                  : shape.head_dim % 2 != 0           ? "global_head_dim"
                                                      : "num_global_key_value_heads",
                  fmt::format("a head's size must be even, and the key heads must divide the {} heads", shape.heads));
  }
  return shape;
}

void set_attention(const Config& config, const Config& by_block, ModelSpec& spec, size_t index, bool slides) {
  BlockSpec& block = spec.vary(index);
  const AttentionShape shape = block.attention_shape = heads_of(config, by_block, index, slides, block.attention_shape);
  block.keys_are_values = config.flag("attention_k_eq_v", false) && !slides;
  std::vector<LinearSpec::Module>& modules = block.attention.expand.modules;
  modules = {{"self_attn.q_proj", shape.query_width()}, {"self_attn.k_proj", shape.kv_width()}};
  if (!block.keys_are_values) modules.push_back({"self_attn.v_proj", shape.kv_width()});
}

void set_ropes(const Config& config, ModelSpec& spec, const std::vector<bool>& slides) {
  const Config usual(R"({"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}})",
                     config.origin());
  const Config all = config.has("rope_parameters") ? config.object("rope_parameters") : usual;
  for (const bool slide : {false, true}) {
    const Config rope = all.object(slide ? "sliding_attention" : "full_attention");
    const RopeDefaults defaults{.theta = slide ? 1e4 : 1e6, .may_be_proportional = true};
    // This reads the keys even if no block is of the kind.
    set_rope(config, rope, defaults, spec.positions, spec.default_block);
    for (size_t block = 0; block < spec.blocks; ++block) {
      if (slides[block] == slide) set_rope(config, rope, defaults, spec.positions, spec.vary(block));
    }
  }
}

/// Each of the last blocks takes the keys and values of the last earlier block of its kind.
void share_keys(const Config& config, ModelSpec& spec, const std::vector<bool>& slides) {
  constexpr const char* kKey = "num_kv_shared_layers";
  const size_t first = spec.blocks - count_in(config, kKey, 0, spec.blocks);
  const bool doubles = config.flag("use_double_wide_mlp", false);
  for (size_t index = first; index < spec.blocks; ++index) {
    size_t end = first;
    while (end > 0 && slides[end - 1] != slides[index]) --end;
    if (end == 0) config.refuse(kKey, fmt::format("block {} has no earlier block of its kind to share with", index));
    BlockSpec& giver = spec.vary(end - 1);
    BlockSpec& block = spec.vary(index);
    const AttentionShape& shape = block.attention_shape;
    if (shape.head_dim != giver.attention_shape.head_dim || shape.kv_heads != giver.attention_shape.kv_heads) {
      config.refuse("per_layer_config", "blocks that share keys need the same heads");
    }
    if (!giver.gives_keys) {
      giver.gives_keys = spec.carried.size();
      spec.carried.push_back({2 * shape.kv_width(), attention_layer(end - 1)});
    }
    block.takes_keys = giver.gives_keys;
    spec.carried[giver.gives_keys.value()].readers.push_back(attention_layer(index));
    block.attention.expand.modules.resize(1);
    for (LinearSpec::Module& module : block.mlp.expand.modules) module.outputs *= doubles ? 2 : 1;
  }
}

void add_layer_inputs(const Config& config, ModelSpec& spec) {
  const size_t width = count_in(config, "hidden_size_per_layer_input", 256, 1 << 16);
  spec.layer_inputs = {width, count_in(config, "vocab_size_per_layer_input", 262144, size_t{1} << 26)};
  for (size_t index = 0; index < spec.blocks && width > 0; ++index) {
    BlockSpec& block = spec.vary(index);
    block.ending = {
        "", {{{"per_layer_input_gate", width}}}, {{{"per_layer_projection", spec.width}}}, "post_per_layer_input_norm"};
    block.layer_input = spec.carried.size();
    spec.carried.push_back({width, 0, {attention_layer(index) + 1}});
  }
}

/// The experts go beside the dense MLP. Each of the two has its own norms, and their sum has the block's.
void add_gemma_experts(const Config& config, ModelSpec& spec) {
  const std::array keys{"num_experts", "top_k_experts", "moe_intermediate_size"};
  const bool enabled = config.flag("enable_moe_block", false);
  for (const char* key : keys) {
    if (!config.has(key) && enabled) config.refuse(key, "\"enable_moe_block\" needs it");
  }
  if (!enabled) return;
  const MixtureSpec mixture = counted_experts(config,
                                              {.prefix = "",
                                               .width = config.size("moe_intermediate_size", 0),
                                               .router = {.routing = {.normalized = true},
                                                          .module = "router.proj",
                                                          .gain = "router.scale",
                                                          .expert_scales = "router.per_expert_scale"},
                                               .norm = "pre_feedforward_layernorm_2"},
                                              "top_k_experts");
  spec.fuses_experts = true;
  for (size_t index = 0; index < spec.blocks; ++index) {
    BranchSpec dense = spec.block(index).mlp;
    BranchSpec& branch = add_mixture(spec, index, mixture);
    BranchSpec experts = branch;
    branch.norm = experts.norm = "";
    branch.norm_after = dense.norm_after;
    dense.norm_after += "_1";
    experts.norm_after = branch.norm_after + "_2";
    branch.parts = {dense, experts};
    branch.sublayer = make_summed_parts;
  }
}

}  // namespace

ModelSpec gemma4_text(const Config& config) {
  ModelSpec spec = gemma_family(config, "Gemma4ForCausalLM", {262144, 30, 131072}, std::nullopt);
  spec.logit_cap = static_cast<float>(config.number("final_logit_softcapping", 0));
  BlockSpec& usual = spec.default_block;
  usual.attention_shape.scale = 1;
  usual.query_norm = "self_attn.q_norm";
  usual.key_norm = "self_attn.k_norm";
  usual.norms_values = true;
  usual.output_scale = "layer_scalar";
  std::vector<bool> slides =
      blocks_of_type(config, spec.blocks, "sliding_attention", [](size_t block) { return (block + 1) % 6 != 0; });
  // As `transformers` does, whatever the config says.
  if (config.items("layer_types").size() <= spec.blocks) slides.back() = false;
  set_windows(spec, sliding_window(config, 512), slides);
  const Config by_block = config.object("per_layer_config");
  for (size_t block = 0; block < spec.blocks; ++block) set_attention(config, by_block, spec, block, slides[block]);
  set_ropes(config, spec, slides);
  share_keys(config, spec, slides);
  add_layer_inputs(config, spec);
  add_gemma_experts(config, spec);
  return spec;
}

}  // namespace stagecoach
