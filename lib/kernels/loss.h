#pragma once

#include <span>

#include "base/threads.h"
#include "tensor/matrix.h"

// Cross-entropy over a vocabulary that comes in slices: `add_to_softmax` for each in order, and then `softmax_gradient`
// for each.

namespace stagecoach {

/// What is known of one row's softmax from the slices so far. These are the columns of a matrix of *totals*.
struct SoftmaxTotals {
  enum Column : size_t {
    kMaximum,
    /// Of the exponentials, less the maximum.
    kSum,
    kLabelLogit,
    /// 1 if the label has the first of the greatest logits, and otherwise 0.
    kLabelWins,
    /// Of the row's cross-entropy in the gradient. The caller sets it.
    kWeight,
    kColumns
  };

  /// Before the first slice.
  static void reset(Matrix totals);
  /// Of the label, after the last slice.
  static float log_probability(const float* row);
};

/// Some columns of the logits.
struct LogitSlice {
  /// [rows, the slice's tokens]
  Matrix logits;
  size_t first_token = 0;
  /// For each row.
  std::span<const Token> labels;
  /// As `cap_softly` takes it, or 0.
  float soft_cap = 0;
};

/// Caps the logits, and adds them to the totals.
void add_to_softmax(const Threads& threads, const LogitSlice& slice, Matrix totals);

/// Replaces the capped logits by the gradient of the rows' weighted cross-entropies. The totals are of all slices.
void softmax_gradient(const Threads& threads, const LogitSlice& slice, ConstMatrix totals);

/// x = cap * tanh(x / cap)
void cap_softly(std::span<float> x, float cap);

}  // namespace stagecoach
