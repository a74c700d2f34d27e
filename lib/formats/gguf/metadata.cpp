#include "formats/gguf/metadata.h"

#include <array>

#include "base/units.h"
#include "formats/gguf/gemma4.h"
#include "formats/gguf/rope.h"

namespace stagecoach {
namespace {

/// Nothing if no sequence is longer than it.
std::optional<size_t> window_in_use(const ModelSpec& spec) {
  return spec.default_block.sliding_window.value_or(SIZE_MAX) < spec.positions ? spec.default_block.sliding_window
                                                                               : std::nullopt;
}

/// The longest sequence for which llama.cpp computes what the model does.
size_t faithful_context(const ModelSpec& spec, const GgufFamily& family, GgufDraft& draft) {
  const size_t window = family.windows || spec.encoder ? SIZE_MAX : window_in_use(spec).value_or(SIZE_MAX);
  const size_t context = std::min({spec.positions, window, spec.default_block.long_rope_after});
  if (context == spec.positions) return context;
  const std::string reason =
      context == window
          ? fmt::format("llama.cpp's {} has no \"sliding_window\"", family.name)
          : "llama.cpp gives LongRoPE's \"long_factor\" to short texts too, once its context is longer than the first";
  draft.warnings.push_back(
      fmt::format("{}, so the file's context is {} tokens, not {}. A longer one would change the answers.", reason,
                  format_count(context), format_count(spec.positions)));
  return context;
}

void describe_windows(const ModelSpec& spec, const GgufFamily& family, GgufKeys& keys) {
  if (!spec.default_block.sliding_window) {
    // Its Gemma 2 always has one.
    if (family.name == "gemma2") keys.add_count(family.key("attention.sliding_window"), spec.positions);
    return;
  }
  const size_t period = block_period(spec, [](const BlockSpec& block) { return !block.sliding_window; });
  if (period == 0) {
    refuse_gguf("\"layer_types\"", fmt::format("llama.cpp's {} has full attention in every n-th block", family.name));
  }
  keys.add_count(family.key("attention.sliding_window"), std::min(*spec.default_block.sliding_window, spec.positions));
  keys.add_count(family.key("attention.sliding_window_pattern"), period);
}

void describe_mixture(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufKeys& keys) {
  const MixtureSpec& mixture = spec.mixture;
  if (mixture.experts > 512) refuse_gguf("\"num_experts\"", "llama.cpp takes at most 512");
  keys.add_count(family.key("expert_count"), mixture.experts);
  keys.add_count(family.key("expert_used_count"), mixture.router.routing.chosen);
  keys.add_count(family.key("expert_feed_forward_length"), mixture.width);
  if (family.name == "qwen35moe") {
    keys.add_count(family.key("expert_shared_feed_forward_length"), tensors.shape_of("blk.0.ffn_up_shexp.weight")[0]);
  }
  if (family.name != "lfm2moe") return;
  constexpr size_t kSigmoid = 2;
  const size_t dense = spec.blocks - spec.mixture_blocks;
  keys.add_count(family.key("leading_dense_block_count"), dense);
  keys.add_count(family.key("expert_gating_func"), kSigmoid);
  for (size_t block = dense; block < spec.blocks && mixture.router.favour.empty(); ++block) {
    tensors.add_constant(fmt::format("blk.{}.exp_probs_b.bias", block), std::vector<float>(mixture.experts));
  }
}

/// LFM2's blocks without keys are those that convolve.
void describe_convolutions(const ModelSpec& spec, const GgufFamily& family, const GgufTensors& tensors,
                           GgufKeys& keys) {
  size_t taps = 2;
  add_for_blocks(keys, family.key("attention.head_count_kv"), spec, [&](size_t block) -> size_t {
    if (has_attention(spec.block(block))) return spec.block(block).attention_shape.kv_heads;
    taps = tensors.shape_of(fmt::format("blk.{}.shortconv.conv.weight", block)).back();
    return 0;
  });
  if (taps < 2) refuse_gguf("\"conv_L_cache\"", "llama.cpp needs at least 2");
  keys.add_count(family.key("shortconv.l_cache"), taps);
}

void describe_recurrence(const ModelSpec& spec, const GgufFamily& family, const GgufTensors& tensors, GgufKeys& keys) {
  const DeltaShape& shape = spec.delta_shape;
  keys.add_count(family.key("full_attention_interval"), block_period(spec, has_attention));
  keys.add_count(family.key("ssm.conv_kernel"), tensors.shape_of("blk.0.ssm_conv1d.weight").back());
  keys.add_count(family.key("ssm.inner_size"), shape.value_width());
  keys.add_count(family.key("ssm.state_size"), shape.key_dim);
  keys.add_count(family.key("ssm.time_step_rank"), shape.value_heads);
  keys.add_count(family.key("ssm.group_count"), shape.key_heads);
  // The frequencies are dealt in turn to an image's three axes, on all of which a text has the same position.
  const auto count = static_cast<std::int32_t>(spec.default_block.rope_frequencies.size());
  keys.add_integers(family.key("rope.dimension_sections"), std::array{(count + 2) / 3, (count + 1) / 3, count / 3, 0});
  keys.add_flag(family.key("rope.mrope_interleaved"), true);
  keys.add_flag(family.key("ssm.v_head_reordered"), true);
}

}  // namespace

void describe_gguf_model(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufDraft& draft) {
  GgufKeys& keys = draft.keys;
  const auto count = [&](std::string_view key, size_t value) { keys.add_count(family.key(key), value); };
  const auto number = [&](std::string_view key, float value) { keys.add_number(family.key(key), value); };
  const AttentionShape& shape = spec.default_block.attention_shape;
  count("vocab_size", spec.vocab_size);
  count("context_length", faithful_context(spec, family, draft));
  count("embedding_length", spec.width);
  count("block_count", spec.blocks);
  count("attention.head_count", shape.heads);
  number(spec.layer_norm ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", spec.norm_epsilon);
  // Without the key, its Gemma 4 has a cap of 30.
  if (spec.logit_cap > 0 || family.name == "gemma4") number("final_logit_softcapping", spec.logit_cap);
  if (spec.mixture_blocks > 0) describe_mixture(spec, family, tensors, keys);
  if (spec.default_block.activation == Activation::kGeluErf) {
    draft.warnings.emplace_back(
        "the model has the exact GELU, and llama.cpp its tanh approximation, which differs by up to 0.0005.");
  }
  if (family.name == "gemma4") return describe_gemma4(spec, family, tensors, keys);

  count("feed_forward_length",
        spec.mixture_blocks == spec.blocks ? spec.mixture.width : tensors.shape_of("blk.0.ffn_down.weight").back());
  family.name.starts_with("lfm2") ? describe_convolutions(spec, family, tensors, keys)
                                  : count("attention.head_count_kv", shape.kv_heads);
  count("attention.key_length", shape.head_dim);
  count("attention.value_length", shape.head_dim);
  if (shape.soft_cap > 0) number("attn_logit_softcapping", shape.soft_cap);
  if (family.name == "gptneox") keys.add_flag(family.key("use_parallel_residual"), spec.default_block.parallel);
  if (family.name == "granite") {
    number("embedding_scale", spec.embedding_scale);
    number("attention.scale", shape.scale);
    number("residual_scale", spec.default_block.mlp.scale);
    number("logit_scale", 1 / spec.logit_scale);
  }
  if (family.name.starts_with("qwen35")) describe_recurrence(spec, family, tensors, keys);
  if (family.windows) describe_windows(spec, family, keys);
  if (spec.position_table.empty() && !spec.encoder) describe_gguf_rope(spec, family, tensors, draft);
}

}  // namespace stagecoach
