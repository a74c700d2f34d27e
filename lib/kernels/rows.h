#pragma once

#include <span>

#include "base/threads.h"
#include "kernels/dropout.h"
#include "tensor/matrix.h"
#include "tensor/sequences.h"
#include "tensor/workspace.h"

// Plain passes over [tokens, width] matrices.

namespace stagecoach {

/// y = x + bias on each row. Either may be empty, and counts as 0. y may be x.
void add_bias(const Threads& threads, ConstMatrix x, std::span<const float> bias, Matrix y);

/// y = x, rounded to y's type: F32 or BF16.
void copy_to(const Threads& threads, ConstMatrix x, AnyOutput y);

inline Tensor copy_of(const Workspace& workspace, ConstMatrix x) {
  Tensor copy = workspace.floats(x.rows, x.cols);
  copy_to(workspace.threads, x, copy.matrix());
  return copy;
}

/// y = factor * x. y may be x.
void scale_to(const Threads& threads, ConstMatrix x, float factor, Matrix y);

/// y += x
void add_to(const Threads& threads, ConstMatrix x, Matrix y);

/// sums[col] += x's column, added from the top down. x is F32 or BF16.
void add_column_sums(const Threads& threads, AnyMatrix x, std::span<float> sums);

/// y += scale * a b, for few columns of a. No multiplication is fused, so every CPU gives the same bits.
void add_portable_product(const Threads& threads, ConstMatrix a, ConstMatrix b, float scale, Matrix y);

/// y = residual + dropout(x). `residual` may be empty, and y may be x.
void apply_dropout(const Threads& threads, Dropout dropout, Sequences sequences, ConstMatrix x, ConstMatrix residual,
                   Matrix y);

/// y[i] = table[indices[i]]
void gather_rows(const Threads& threads, AnyMatrix table, std::span<const Token> indices, Matrix y);

/// table[indices[i]] += x[i], in ascending i.
void scatter_add_rows(const Threads& threads, ConstMatrix x, std::span<const Token> indices, Matrix table);

/// Zeroes memory on the threads that will later work on it, so that its pages lie near them.
void fill_zero(const Threads& threads, std::span<std::byte> bytes);

}  // namespace stagecoach
