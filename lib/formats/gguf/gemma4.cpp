#include "formats/gguf/gemma4.h"

#include <algorithm>

#include "formats/gguf/draft.h"
#include "formats/gguf/rope.h"
#include "model/layer_index.h"

namespace stagecoach {
namespace {

/// The first block with a window, or without one. All of a kind must have heads of one size.
const BlockSpec& first_of_kind(const ModelSpec& spec, bool slides) {
  const BlockSpec* first = nullptr;
  for (size_t index = 0; index < spec.blocks; ++index) {
    const BlockSpec& block = spec.block(index);
    if (block.sliding_window.has_value() != slides) continue;
    if (!first) first = &block;
    if (block.attention_shape.head_dim == first->attention_shape.head_dim) continue;
    refuse_gguf("\"per_layer_config\"", "llama.cpp's gemma4 has one head size for each kind of block");
  }
  if (!first) refuse_gguf("\"layer_types\"", "llama.cpp's gemma4 has both sliding and full attention");
  return *first;
}

size_t count_shared_blocks(const ModelSpec& spec) {
  size_t first = 0;
  while (first < spec.blocks && !spec.block(first).takes_keys) ++first;
  for (size_t index = first; index < spec.blocks; ++index) {
    const BlockSpec& block = spec.block(index);
    if (block_of(spec.carried[block.takes_keys.value()].maker) + (block.sliding_window ? 2 : 1) == first) continue;
    refuse_gguf("\"num_kv_shared_layers\"",
                "llama.cpp's gemma4 needs a sliding block and then a full one just before the shared blocks");
  }
  return spec.blocks - first;
}

}  // namespace

void describe_gemma4(const ModelSpec& spec, const GgufFamily& family, GgufTensors& tensors, GgufKeys& keys) {
  const BlockSpec& full = first_of_kind(spec, false);
  const BlockSpec& sliding = first_of_kind(spec, true);
  if (sliding.rope_origin.scaling != RopeOrigin::Scaling::kNone || full.rope_scale != 1 ||
      !full.long_rope_frequencies.empty()) {
    refuse_gguf("\"rope_parameters\"", "llama.cpp's gemma4 changes only the frequencies of its full blocks");
  }
  if (spec.layer_inputs.width > 0 && spec.layer_inputs.rows != spec.vocab_size) {
    refuse_gguf("\"vocab_size_per_layer_input\"", "llama.cpp's gemma4 needs it equal to \"vocab_size\"");
  }
  add_for_blocks(keys, family.key("feed_forward_length"), spec,
                 [&](size_t block) { return tensors.shape_of(fmt::format("blk.{}.ffn_up.weight", block))[0]; });
  add_for_blocks(keys, family.key("attention.head_count_kv"), spec,
                 [&](size_t block) { return spec.block(block).attention_shape.kv_heads; });
  add_for_blocks(keys, family.key("attention.sliding_window_pattern"), spec,
                 [&](size_t block) -> size_t { return spec.block(block).sliding_window ? 1 : 0; });
  keys.add_count(family.key("attention.sliding_window"), std::min(sliding.sliding_window.value(), spec.positions));
  keys.add_count(family.key("attention.shared_kv_layers"), count_shared_blocks(spec));
  keys.add_count(family.key("embedding_length_per_layer_input"), spec.layer_inputs.width);
  for (const BlockSpec* block : {&full, &sliding}) {
    const std::string kind = block == &sliding ? "_swa" : "";
    for (const char* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
      keys.add_count(family.key(key + kind), block->attention_shape.head_dim);
    }
    keys.add_number(family.key("rope.freq_base" + kind), block->rope_origin.theta);
  }
  tensors.add_constant("rope_freqs.weight", rope_divisors(full.rope_origin.theta, full.rope_frequencies));
}

}  // namespace stagecoach
