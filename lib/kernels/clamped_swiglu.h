#pragma once

#include "base/threads.h"
#include "tensor/matrix.h"

// gpt-oss's activation. x, [tokens, 2n], has each gate g beside its value u, and y, [tokens, n], is
// g sigmoid(1.702 g) (u + 1), after g is clamped from above and u on both sides.

namespace stagecoach {

inline constexpr float kSwigluLimit = 7;

void clamped_swiglu_forward(const Threads& threads, ConstMatrix x, Matrix y);

/// As `activation_backward`: `x` becomes x's gradient, and `grad_y` becomes y.
void clamped_swiglu_backward(const Threads& threads, Matrix x, Matrix grad_y);

}  // namespace stagecoach
