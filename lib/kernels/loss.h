#pragma once

#include <span>

#include "base/threads.h"
#include "tensor/matrix.h"

// Cross-entropy over a vocabulary that comes in slices: `add_to_softmax` for each in order, and then `softmax_gradient`
// for each.

namespace stagecoach {

/// A distribution to learn in place of one token: some tokens' probabilities, and the sum of all the others'.
struct SoftLabel {
  /// In ascending order. They leave some token out.
  std::span<const Token> tokens;
  std::span<const float> probabilities;
  float rest = 0;
};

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
    // For a soft label: as the first two, over its other tokens, and the sum of each listed token's logit times its
    // probability.
    kRestMaximum,
    kRestSum,
    kListedLogits,
    kColumns
  };

  /// Before the first slice.
  static void reset(Matrix totals);
  /// Of the label, after the last slice.
  static float log_probability(const float* row);
  /// KL(label || softmax), with the other tokens as one. After the last slice.
  static float divergence(const float* row, const SoftLabel& label);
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
  /// Empty, or one for each row. The gradient is then that of their divergences.
  std::span<const SoftLabel> soft_labels{};
};

/// Caps the logits, and adds them to the totals.
void add_to_softmax(const Threads& threads, const LogitSlice& slice, Matrix totals);

/// Replaces the capped logits by the gradient of the rows' weighted cross-entropies. The totals are of all slices.
void softmax_gradient(const Threads& threads, const LogitSlice& slice, ConstMatrix totals);

struct LogitSummary {
  float largest;
  /// A logit less this is its log-probability. It is finite only if all logits are.
  double log_sum;
};
LogitSummary summarize_logits(std::span<const float> logits);

/// weights = exp((logits - their maximum) / temperature). Returns their sum.
float softmax_weights(std::span<const float> logits, float temperature, std::span<float> weights);

/// x = cap * tanh(x / cap)
void cap_softly(std::span<float> x, float cap);

}  // namespace stagecoach
