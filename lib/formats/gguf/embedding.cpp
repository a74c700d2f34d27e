#include "formats/gguf/embedding.h"

#include "text/value_json.h"

namespace stagecoach {
namespace {

/// With llama.cpp's numbers.
size_t pooling_type(const SequenceHeadSpec& head) {
  const std::map<Pooling, size_t> types{{Pooling::kMean, 1}, {Pooling::kFirst, 2}, {Pooling::kLast, 3}};
  if (head.pooling.size() > 1 || !types.contains(head.pooling.front())) {
    refuse_gguf("pooling", "llama.cpp takes the mean, the first token or the last");
  }
  return types.at(head.pooling.front());
}

/// ModernBERT has full attention in the first of each n blocks.
void describe_local_attention(const ModelSpec& spec, const GgufFamily& family, GgufKeys& keys) {
  size_t period = 1;
  while (period < spec.blocks && spec.block(period).sliding_window) ++period;
  for (size_t index = 0; index < spec.blocks; ++index) {
    const BlockSpec& block = spec.block(index);
    if (block.sliding_window.has_value() != (index % period != 0)) {
      refuse_gguf("\"layer_types\"", "llama.cpp's modern-bert has full attention in the first of each n blocks");
    }
    if (block.rope_origin.scaling != RopeOrigin::Scaling::kNone) {
      refuse_gguf("\"rope_parameters\"", "only plain RoPE is exported");
    }
  }
  keys.add_count(family.key("rope.dimension_count"), spec.default_block.attention_shape.head_dim);
  keys.add_number(family.key("rope.freq_base"), spec.block(0).rope_origin.theta);
  if (period == 1) return;
  keys.add_number(family.key("rope.freq_base_swa"), spec.block(1).rope_origin.theta);
  keys.add_count(family.key("attention.sliding_window"), 2 * (spec.block(1).sliding_window.value_or(1) - 1));
  keys.add_count(family.key("attention.sliding_window_pattern"), period);
}

}  // namespace

void describe_gguf_embedding(const ModelSpec& spec, const GgufFamily& family, const TextRules& rules,
                             GgufDraft& draft) {
  const SequenceHeadSpec head = spec.sequence_head.value_or(SequenceHeadSpec());
  if (!rules.pools_prompt && !rules.prompts.empty()) refuse_gguf("\"include_prompt\"", "llama.cpp pools every token");
  draft.keys.add_count(family.key("pooling_type"), pooling_type(head));
  for (const auto& [name, prompt] : rules.prompts) {
    draft.warnings.push_back(fmt::format("llama.cpp adds no prompts, so a client must put {:.200} before each {:.40}.",
                                         to_json(prompt), name));
  }
  if (!spec.encoder) return;
  draft.keys.add_flag(family.key("attention.causal"), false);
  draft.keys.add_count("tokenizer.ggml.token_type_count", std::max<size_t>(spec.token_types, 1));
  if (family.name == "modern-bert") describe_local_attention(spec, family, draft.keys);
}

}  // namespace stagecoach
