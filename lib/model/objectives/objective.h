#pragma once

#include <span>

#include "tensor/sequences.h"

namespace stagecoach {

/// The positions of one microbatch that have a label.
struct Targets {
  Sequences sequences;
  /// Their rows of the microbatch, in ascending order.
  std::span<const Token> rows;
};

/// What training minimizes: a mean of terms, each made from the log-probabilities of some targets' labels.
/// A term's targets lie in one microbatch. Every span has an element for each target.
class Objective {
 public:
  virtual ~Objective() = default;

  /// How many terms a batch has.
  virtual size_t terms(size_t sequences, size_t targets) const = 0;
  /// The sum of one microbatch's terms.
  virtual double loss(const Targets& targets, std::span<const float> log_probs) const = 0;
  /// Sets each target's weight in the gradient: `scale` times the derivative of `loss` by its negative log-probability.
  virtual void weigh(const Targets& targets, std::span<const float> log_probs, double scale,
                     std::span<float> weights) const = 0;
  /// If not, `weigh` gets no log-probabilities, and the head computes each logit once instead of twice.
  virtual bool weighs_by_log_probs() const = 0;
};

/// Cross-entropy, with a term for each target.
const Objective& next_token_objective();

}  // namespace stagecoach
