#pragma once

#include "runtime/batch_loader.h"

namespace stagecoach {

/// For each sample of a batch, its `Sample::answer`.
using Answers = std::vector<std::vector<double>>;

/// On every rank.
Answers share_answers(World& world, const SharedData& data, const Batch& batch);

/// The losses of `transformers`: cross-entropy for one label, the mean binary cross-entropy for several, and the
/// squared error for a number. A sample whose one label the model lacks has no term.
class LabelObjective final : public SequenceObjective {
 public:
  LabelObjective(LabelKind kind, size_t outputs, Answers answers)
      : kind_(kind), outputs_(outputs), answers_(std::move(answers)) {}

  size_t terms(size_t sequences, size_t targets) const override;
  double survey(const Workspace& workspace, ConstMatrix rows) const override;
  double differentiate(const Workspace& workspace, Range sequences, Matrix rows, double scale) const override;

  const Answers& answers() const { return answers_; }
  /// As `survey` saw them.
  std::span<const float> row(size_t sample) const { return std::span(rows_).subspan(sample * outputs_, outputs_); }

 private:
  bool has_term(const std::vector<double>& answer) const {
    return kind_ != LabelKind::kOne || static_cast<size_t>(answer.front()) < outputs_;
  }
  /// Returns the term, and replaces `row` by `scale` times its gradient.
  double term_of(const std::vector<double>& answer, std::span<float> row, double scale) const;

  LabelKind kind_;
  size_t outputs_;
  Answers answers_;
  mutable std::vector<float> rows_;
};

}  // namespace stagecoach
