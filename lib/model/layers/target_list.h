#pragma once

#include "model/layers/layer.h"

namespace stagecoach {

/// A microbatch's targets, and the *predictions* that serve them. Targets of several sequences that have one row and
/// one label are one prediction.
class TargetList {
 public:
  static constexpr size_t kBytesPerTarget = 4 * sizeof(Token);

  explicit TargetList(const LayerContext& context) {
    const SpanTree* tree = context.tree();
    const Sequences& sequences = context.sequences;
    const auto listed = tree ? tree->targets_in(sequences.microbatch) : std::span<const SpanTree::Target>();
    lists_ = Tensor({4, tree ? listed.size() : context.labels.size(), Dtype::kI32}, context.workspace().pool);
    sequences_ =
        tree ? tree->sequences_in(sequences.microbatch) : Range{sequences.first, sequences.first + sequences.count()};
    for (const SpanTree::Target& target : listed) add(target);
    for (size_t row = 0; row < context.labels.size() && !tree; ++row) {
      if (context.labels[row] < 0) continue;
      add({static_cast<Token>(row), context.labels[row], static_cast<Token>(sequences.place(row).sequence)});
    }

    // Targets of one row have the same tokens before them, so the first speaks for all.
    const auto& objective = dynamic_cast<const TokenObjective&>(*context.step->objective);
    for (size_t target = 0; target < targets_; ++target) {
      if (prediction_of(target) < soft_labels_.size()) continue;
      const size_t position = sequences.place(static_cast<size_t>(rows()[prediction_of(target)])).position;
      const SoftLabel* soft = objective.soft_label(static_cast<size_t>(at(kOwners, target)), position);
      if (!soft) break;
      soft_labels_.push_back(*soft);
    }
  }

  /// The most predictions that a microbatch can have, without a look at any labels but a tree's.
  static size_t most_predictions(Sequences sequences) {
    if (!sequences.tree) return sequences.tokens();
    const std::span<const SpanTree::Target> all = sequences.tree->targets_in(sequences.microbatch);
    size_t count = 0;
    for (size_t index = 0; index < all.size(); ++index) {
      if (index == 0 || all[index].row != all[index - 1].row || all[index].label != all[index - 1].label) ++count;
    }
    return count;
  }

  Targets targets() const { return {sequences_, list(kOwners, targets_)}; }
  size_t prediction_of(size_t target) const { return static_cast<size_t>(list(kPredictions, targets_)[target]); }
  // Of each prediction.
  std::span<const Token> rows() const { return list(kRows, predictions_); }
  std::span<const Token> labels() const { return list(kLabels, predictions_); }
  /// Empty if the objective has none.
  std::span<const SoftLabel> soft_labels() const { return soft_labels_; }

 private:
  enum List : size_t { kOwners, kPredictions, kRows, kLabels };

  std::span<const Token> list(List which, size_t count) const {
    return lists_.tokens().subspan(which * lists_.cols(), count);
  }
  Token& at(List which, size_t index) { return lists_.tokens()[which * lists_.cols() + index]; }

  void add(const SpanTree::Target& target) {
    if (predictions_ == 0 || rows().back() != target.row || labels().back() != target.label) {
      at(kRows, predictions_) = target.row;
      at(kLabels, predictions_++) = target.label;
    }
    at(kOwners, targets_) = target.sequence;
    at(kPredictions, targets_++) = static_cast<Token>(predictions_ - 1);
  }

  Tensor lists_;
  std::vector<SoftLabel> soft_labels_;
  Range sequences_;
  size_t targets_ = 0;
  size_t predictions_ = 0;
};

}  // namespace stagecoach
