#pragma once

#include <span>

#include "base/threads.h"
#include "tensor/matrix.h"

// A head's *sink* is one more score in each of its softmaxes, whose value is 0. Matrices are as in attention.h.

namespace stagecoach {

/// Turns an attention's results into those with the sinks. Its backward then needs no change.
void add_sinks(const Threads& threads, std::span<const float> sinks, Matrix attended, Matrix log_sums);

/// Adds to `grad_sinks`, from the results of `add_sinks`.
void add_sink_gradients(const Threads& threads, std::span<const float> sinks, ConstMatrix attended,
                        ConstMatrix log_sums, ConstMatrix grad_attended, std::span<float> grad_sinks);

}  // namespace stagecoach
