#pragma once

#include <span>

#include "base/threads.h"
#include "tensor/matrix.h"

// A mixture's choice of experts. Each token has `chosen` *slots*, side by side, the likeliest expert first. The experts
// work on *sorted* rows: one for each slot, in the order of the experts and, for each, of the tokens.

namespace stagecoach {

struct Routing {
  size_t chosen = 0;
  /// Whether a token's weights are scaled to a sum of 1.
  bool normalized = false;
  /// Each expert's probability is the sigmoid of its own logit, and not a softmax of them all.
  bool sigmoid = false;
};

/// Replaces `logits`, [tokens, experts], by the probabilities, and fills the slots. Of equals, the lower expert wins.
/// `favour`, unless empty, is added to the probabilities for the choice, but not for the weights.
void choose_experts(const Threads& threads, Routing routing, Matrix logits, std::span<const float> favour,
                    std::span<Token> experts, std::span<float> weights);

/// Replaces `probabilities` by the logits' gradient. Under a softmax, each token's probability of expert e also
/// has the gradient `pull[e]`.
void routing_backward(const Threads& threads, Routing routing, std::span<const Token> experts,
                      std::span<const float> weights, std::span<const float> grad_weights, std::span<const float> pull,
                      Matrix probabilities);

/// Sets each slot's sorted row, and `starts`, which has each expert's first row and then their count.
void sort_slots(std::span<const Token> experts, std::span<Token> rows, std::span<Token> starts);

/// sorted[rows[slot]] = weights[slot] * x[slot's token]. Empty weights count as 1.
void spread_rows(const Threads& threads, ConstMatrix x, std::span<const Token> rows, std::span<const float> weights,
                 Matrix sorted);

/// The transpose: y = residual + the weighted sum over each token's slots, in their order. `residual` may be empty, or
/// y.
void collect_rows(const Threads& threads, ConstMatrix sorted, std::span<const Token> rows,
                  std::span<const float> weights, ConstMatrix residual, Matrix y);

/// The backward of weighing sorted `values`: writes the weights' gradients, and multiplies `grad` by the weights.
void unweigh_rows(const Threads& threads, ConstMatrix values, std::span<const Token> rows,
                  std::span<const float> weights, Matrix grad, std::span<float> grad_weights);

}  // namespace stagecoach
