#pragma once

#include <span>

#include "base/threads.h"
#include "tensor/matrix.h"

namespace stagecoach {

/// Writes the log-probability of each row's label, and replaces `logits`, [tokens, vocabulary], by the gradient of the
/// rows' cross-entropies, each times its weight.
void cross_entropy(const Threads& threads, Matrix logits, std::span<const Token> labels, std::span<const float> weights,
                   std::span<float> log_probs, float soft_cap = 0);

/// x = cap * tanh(x / cap), which `cross_entropy` does itself, unless its `soft_cap` is 0.
void cap_softly(std::span<float> x, float cap);

}  // namespace stagecoach
