#pragma once

#include <span>

#include "kernels/loss.h"
#include "tensor/workspace.h"

namespace stagecoach {

/// The labels that one microbatch predicts.
struct Targets {
  /// The batch's sequences that end in the microbatch.
  Range sequences;
  /// Each target's sequence in the batch.
  std::span<const Token> owners;
  /// For each target, 1 if greedy decoding would choose its label, and otherwise 0. Only `loss` is given these.
  std::span<const float> likeliest{};
};

/// What training minimizes: a mean of terms. It is of the kind that the model's head takes.
class Objective {
 public:
  virtual ~Objective() = default;

  /// How many terms a batch has.
  virtual size_t terms(size_t sequences, size_t targets) const = 0;
};

/// Each term is made from the log-probabilities of some targets' labels.
/// A term's targets lie in one microbatch: a tree keeps them so for a sample of several sequences.
/// Every span has an element for each target.
class TokenObjective : public Objective {
 public:
  /// The sum of one microbatch's terms.
  virtual double loss(const Targets& targets, std::span<const float> log_probs) const = 0;
  /// Sets each target's weight in the gradient: `scale` times the derivative of `loss` by its negative log-probability.
  virtual void weigh(const Targets& targets, std::span<const float> log_probs, double scale,
                     std::span<float> weights) const = 0;
  /// If not, `weigh` gets no log-probabilities, and the head computes each logit once instead of twice.
  virtual bool weighs_by_log_probs() const = 0;
  /// A distribution in place of the label at that place of the batch, for every target or for none. Such a target's
  /// "log-probability" is minus its divergence.
  virtual const SoftLabel* soft_label(size_t /*sequence*/, size_t /*position*/) const { return nullptr; }
};

/// Cross-entropy, with a term for each target.
class NextTokenObjective : public TokenObjective {
 public:
  size_t terms(size_t /*sequences*/, size_t targets) const override { return targets; }
  double loss(const Targets& targets, std::span<const float> log_probs) const override;
  void weigh(const Targets& targets, std::span<const float> log_probs, double scale,
             std::span<float> weights) const override;
  bool weighs_by_log_probs() const override { return false; }
};

const TokenObjective& next_token_objective();

/// Each term is made from the rows that a `SequenceHead` gives. Every rank has the same one.
class SequenceObjective : public Objective {
 public:
  /// The floats for each sequence that it may take beyond two copies of the rows.
  static constexpr size_t kMostScratchCols = 256;

  /// Is shown the rows of the whole batch, on every rank, and returns the sum of the terms. Evaluation calls nothing
  /// else.
  virtual double survey(const Workspace& workspace, ConstMatrix rows) const = 0;
  /// Whether a term depends on other samples. Training then calls `survey` first, with the rows of an extra forward
  /// pass, unless the batch is one microbatch.
  virtual bool spans_batch() const { return false; }
  /// Replaces the rows of one microbatch's `sequences` by `scale` times the loss's gradient, and returns the sum of
  /// their terms.
  virtual double differentiate(const Workspace& workspace, Range sequences, Matrix rows, double scale) const = 0;
};

}  // namespace stagecoach
