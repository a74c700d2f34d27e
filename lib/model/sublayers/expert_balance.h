#pragma once

#include "model/layers/layer.h"

// A mixture's load and its load-balancing loss. That loss is defined on each microbatch's whole sequences, so in a tree
// a shared token counts once for each sequence that has it. `experts` is [tokens, chosen].

namespace stagecoach {

/// In a forward: if the microbatch is a prefix, keeps its spans' choices for the microbatches that continue it.
void note_choices(Layer& owner, const Tensor& experts, const LayerContext& context);

/// In a backward: adds to the owner's `expert_load`, and returns the loss's gradient by a token's probability of each
/// expert. It has a row for each span of a tree, and otherwise one for the whole microbatch.
Tensor balance_experts(Layer& owner, const Tensor& experts, ConstMatrix probabilities, const LayerContext& context);

/// The tokens that a row of that result is for.
inline Range pulled_rows(const LayerContext& context, size_t index) {
  return context.tree() ? context.sequences.rows(index) : Range{0, context.sequences.tokens()};
}

}  // namespace stagecoach
