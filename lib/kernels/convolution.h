// A short causal convolution of each column along its sequence: y[t] = sum over j of taps[j] * x[t - (taps.rows - 1) +
// j].
#pragma once

#include <span>

#include "base/threads.h"
#include "tensor/matrix.h"
#include "tensor/sequences.h"

namespace stagecoach {

/// `histories`, if given, has for each sequence some earlier rows, and then its rows of x.
void convolve(const Threads& threads, Sequences sequences, ConstMatrix taps, ConstMatrix x, Matrix y,
              std::span<const ConstMatrix> histories = {});

/// Writes the taps' gradient, unless that is empty, and replaces x by its gradient.
void convolve_backward(const Threads& threads, Sequences sequences, ConstMatrix taps, ConstMatrix grad_y, Matrix x,
                       Matrix grad_taps);

}  // namespace stagecoach
