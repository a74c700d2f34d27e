#pragma once

#include "base/threads.h"
#include "tensor/matrix.h"

namespace stagecoach {

enum class Activation { kGeluTanh, kGeluErf, kSilu, kRelu };

/// y = f(x), both [tokens, n]. Or gated: x is [gate | up], [tokens, 2n], and y = f(gate) * up.
/// Both are F32, or both BF16. y may be x, unless that is gated.
void activation_forward(const Threads& threads, Activation activation, AnyMatrix x, AnyOutput y);

/// One pass that swaps values and gradients, since the weight gradients need y and x's gradient:
/// `x` becomes x's gradient, and `grad_y` becomes y.
void activation_backward(const Threads& threads, Activation activation, AnyOutput x, AnyOutput grad_y);

}  // namespace stagecoach
