#pragma once

#include "comm/mailbox.h"
#include "model/model.h"

namespace stagecoach {

/// Lends the rows of a tied table to the embedding for one step. There is one table, beside the head,
/// so nothing can drift, and only the rows that the step uses cross the network. Does nothing if untied.
class TiedTable {
 public:
  TiedTable(const Model& model, Mailbox& mailbox, size_t my_rank, size_t embedding_rank, size_t head_rank)
      : model_(model), mailbox_(mailbox), my_rank_(my_rank), embedding_rank_(embedding_rank), head_rank_(head_rank) {}

  TokenRows& rows() { return rows_; }

  /// Before the first action.
  void lend(std::span<const Token> tokens, const StepContext& step);
  /// After the last: adds the rows' gradients to the head's finished one.
  void give_back(const StepContext& step);

 private:
  bool involved() const { return model_.spec().tied && (my_rank_ == embedding_rank_ || my_rank_ == head_rank_); }
  bool trained(const StepContext& step) const { return step.training && model_.head().trains_rows(); }
  TensorShape shape() const { return {rows_.ids().size(), model_.spec().width}; }

  const Model& model_;
  Mailbox& mailbox_;
  size_t my_rank_;
  size_t embedding_rank_;
  size_t head_rank_;
  TokenRows rows_;
};

}  // namespace stagecoach
