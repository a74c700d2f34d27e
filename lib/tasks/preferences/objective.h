#pragma once

#include "comm/world.h"
#include "model/objective.h"

namespace stagecoach {

/// Direct preference optimization (Rafailov et al. 2023), with a term for each pair of sequences: the chosen, then the
/// rejected. A pair's log-ratio is the log-probability of the chosen answer less that of the rejected, and its term is
///
///   -log sigmoid(beta * (log-ratio - the reference's log-ratio))
class PreferenceObjective : public TokenObjective {
 public:
  /// `reference` has the reference's log-ratio for each pair of the batch.
  PreferenceObjective(double beta, std::vector<double> reference)
      : beta_(beta), reference_(std::move(reference)), log_ratios_(reference_.size()) {}

  size_t terms(size_t sequences, size_t /*targets*/) const override { return sequences / 2; }
  double loss(const Targets& targets, std::span<const float> log_probs) const override;
  void weigh(const Targets& targets, std::span<const float> log_probs, double scale,
             std::span<float> weights) const override;
  bool weighs_by_log_probs() const override { return true; }

  /// After a pass, on every rank: shares the log-ratios, which only the ranks with the head have measured.
  void combine(World& world);
  std::span<const double> log_ratios() const { return log_ratios_; }
  /// The chosen answer's reward less the rejected one's.
  double margin(size_t pair) const { return beta_ * (log_ratios_[pair] - reference_[pair]); }

 private:
  void measure(const Targets& targets, std::span<const float> log_probs) const;

  double beta_;
  std::vector<double> reference_;
  /// `loss` and `weigh` write those of their microbatch.
  mutable std::vector<double> log_ratios_;
};

/// For a model on its own, with no reference: cross-entropy on the chosen answers. A margin is then the log-ratio.
class ChosenAnswerObjective final : public PreferenceObjective {
 public:
  ChosenAnswerObjective(size_t pairs, size_t chosen_targets)
      : PreferenceObjective(1, std::vector<double>(pairs)), chosen_targets_(chosen_targets) {}

  size_t terms(size_t /*sequences*/, size_t /*targets*/) const override { return chosen_targets_; }
  double loss(const Targets& targets, std::span<const float> log_probs) const override;

 private:
  size_t chosen_targets_;
};

}  // namespace stagecoach
