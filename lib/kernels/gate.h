#pragma once

#include "base/threads.h"
#include "tensor/matrix.h"

namespace stagecoach {

enum class Gating { kIdentity, kSigmoid, kSilu };

/// y = x * f(gate). y may be x.
void gate_forward(const Threads& threads, Gating gating, ConstMatrix x, ConstMatrix gate, Matrix y);

/// Turns `grad` from y's gradient into x's, and writes the gate's. `grad_gate` may be `gate`.
void gate_backward(const Threads& threads, Gating gating, ConstMatrix x, ConstMatrix gate, Matrix grad,
                   Matrix grad_gate);

}  // namespace stagecoach
