#include "formats/gguf/rope.h"

#include <cmath>

#include "formats/gguf/draft.h"

namespace stagecoach {
namespace {

using Scaling = RopeOrigin::Scaling;

[[noreturn]] void refuse_rope(const GgufFamily& family, std::string_view habit) {
  refuse_gguf(R"("rope_parameters" or "rope_scaling")", fmt::format("llama.cpp's {} {}", family.name, habit));
}

/// The factor of the cosines and sines, over that which llama.cpp's YaRN has of itself.
float beyond_yarn(const BlockSpec& block) {
  return static_cast<float>(block.rope_scale / (1 + 0.1 * std::log(std::max(block.rope_origin.factor, 1.0))));
}

/// The first block with full attention, or else the first.
const BlockSpec& leading_block(const ModelSpec& spec) {
  for (size_t index = 0; index < spec.blocks; ++index) {
    const BlockSpec& block = spec.block(index);
    if (!block.sliding_window && !block.rope_frequencies.empty()) return block;
  }
  return spec.block(0);
}

/// Gemma 2's and gpt-oss's sliding blocks have the RoPE of the others. Gemma 3's and OLMo 3's have one that is not
/// scaled.
void describe_sliding_rope(const ModelSpec& spec, const GgufFamily& family, const BlockSpec& full, GgufKeys& keys) {
  for (size_t index = 0; index < spec.blocks; ++index) {
    const BlockSpec& block = spec.block(index);
    if (block.sliding_window || block.rope_origin == full.rope_origin) continue;
    refuse_rope(family, "has a second RoPE only for blocks with a \"sliding_window\"");
  }
  if (!spec.default_block.sliding_window) return;
  const RopeOrigin& sliding = spec.block(0).rope_origin;
  if (family.name == "gemma2" || family.name == "gpt-oss") return;
  if (sliding.scaling != Scaling::kNone) refuse_rope(family, "never scales the RoPE of its sliding blocks");
  if (family.name == "olmo2" && sliding.theta != full.rope_origin.theta) {
    refuse_rope(family, "has one \"rope_theta\" for all blocks");
  }
  if (family.name != "gemma3") return;
  if (full.rope_origin.scaling == Scaling::kYarn && std::abs(beyond_yarn(full) - 1) > 1e-6) {
    refuse_rope(family, "would give YaRN's \"attention_factor\" to its sliding blocks too");
  }
  keys.add_number(family.key("rope.freq_base_swa"), sliding.theta);
}

}  // namespace

std::vector<float> rope_divisors(float theta, std::vector<float> frequencies) {
  constexpr float kStillDivisor = 1e30F;
  const auto count = static_cast<float>(frequencies.size());
  for (size_t index = 0; index < frequencies.size(); ++index) {
    const float unscaled = 1 / std::pow(theta, static_cast<float>(index) / count);
    frequencies[index] = frequencies[index] > 0 ? unscaled / frequencies[index] : kStillDivisor;
  }
  return frequencies;
}

void describe_gguf_rope(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufDraft& draft) {
  GgufKeys& keys = draft.keys;
  const BlockSpec& block = leading_block(spec);
  const RopeOrigin& rope = block.rope_origin;
  keys.add_count(family.key("rope.dimension_count"), 2 * block.rope_frequencies.size());
  keys.add_number(family.key("rope.freq_base"), rope.theta);
  if (family.windows) describe_sliding_rope(spec, family, block, keys);

  const auto scale_by_kind = [&](std::string_view kind) {
    keys.add_text(family.key("rope.scaling.type"), kind);
    keys.add_number(family.key("rope.scaling.factor"), static_cast<float>(rope.factor));
  };
  float attention_factor = block.rope_scale;
  // 0 where nothing reads it.
  size_t first_context = 0;
  if (rope.scaling == Scaling::kLinear) {
    scale_by_kind("linear");
  } else if (rope.scaling == Scaling::kYarn && rope.usual_blend && (rope.truncates || family.name == "gpt-oss")) {
    if (!rope.truncates) {
      draft.warnings.emplace_back(
          "llama.cpp rounds the ends of YaRN's blend, as if \"truncate\" were true. It does so for the published "
          "gpt-oss too.");
    }
    scale_by_kind("yarn");
    attention_factor = beyond_yarn(block);
    first_context = rope.first_context;
  } else if (rope.scaling == Scaling::kLongRope) {
    if (!family.rope_tables && family.name != "phi3") refuse_rope(family, "has no LongRoPE");
    keys.add_text(family.key("rope.scaling.type"), "longrope");
    tensors.add_constant("rope_factors_short.weight", rope_divisors(rope.theta, block.rope_frequencies));
    tensors.add_constant("rope_factors_long.weight", rope_divisors(rope.theta, block.long_rope_frequencies));
    first_context = block.long_rope_after;
  } else if (rope.scaling != Scaling::kNone) {
    if (!family.rope_tables) {
      refuse_rope(family, rope.scaling == Scaling::kLlama3
                              ? "has no llama3 scaling"
                              : R"(has YaRN only with the default "beta_fast", "beta_slow" and "truncate")");
    }
    tensors.add_constant("rope_freqs.weight", rope_divisors(rope.theta, block.rope_frequencies));
  }
  if (block.query_growth != 0) {
    if (first_context != 0 && first_context != block.query_growth_period) {
      refuse_rope(family, "has one \"original_max_position_embeddings\" for RoPE and for the queries' growth");
    }
    first_context = block.query_growth_period;
    keys.add_number(family.key("attention.temperature_scale"), block.query_growth);
  }
  if (first_context != 0) keys.add_count(family.key("rope.scaling.original_context_length"), first_context);
  if (attention_factor != 1) keys.add_number(family.key("rope.scaling.attn_factor"), attention_factor);
}

}  // namespace stagecoach
