#pragma once

#include "model/objectives/objective.h"

namespace stagecoach {

/// Direct preference optimization (Rafailov et al. 2023), with a term for each pair of sequences: the chosen, then the
/// rejected. A pair's log-ratio is the log-probability of the chosen answer less that of the rejected, and its term is
///
///   -log sigmoid(beta * (log-ratio - the reference's log-ratio))
class PreferenceObjective final : public Objective {
 public:
  /// Both have an element for each pair of the batch. `loss` writes those of its microbatch to `log_ratios`.
  PreferenceObjective(double beta, std::span<const double> reference, std::span<double> log_ratios)
      : beta_(beta), reference_(reference), log_ratios_(log_ratios) {}

  size_t terms(size_t sequences, size_t /*targets*/) const override { return sequences / 2; }
  double loss(const Targets& targets, std::span<const float> log_probs) const override;
  void weigh(const Targets& targets, std::span<const float> log_probs, double scale,
             std::span<float> weights) const override;
  bool weighs_by_log_probs() const override { return true; }

 private:
  /// The chosen answer's reward less the rejected one's.
  double margin(size_t pair) const { return beta_ * (log_ratios_[pair] - reference_[pair]); }
  void measure(const Targets& targets, std::span<const float> log_probs) const;

  double beta_;
  std::span<const double> reference_;
  std::span<double> log_ratios_;
};

}  // namespace stagecoach
