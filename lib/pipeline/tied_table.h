#pragma once

#include "comm/mailbox.h"
#include "model/model.h"
#include "pipeline/layout.h"

namespace stagecoach {

/// Lends the rows of a tied table to the embedding for one step. There is one table, in the head's slices,
/// so nothing can drift, and only the rows that the step uses cross the network. Does nothing if untied.
class TiedTable {
 public:
  /// The pipeline's ranks are consecutive, from `first_rank`.
  TiedTable(const Model& model, const Layout& layout, Mailbox& mailbox, size_t my_rank, size_t first_rank);

  TokenRows& rows() { return rows_; }

  /// Before the first action.
  void lend(std::span<const Token> tokens, const StepContext& step);
  /// After the last: adds the rows' gradients to the head's finished one.
  void give_back(const StepContext& step);

 private:
  /// A stage that has some of the head.
  struct Lender {
    size_t stage;
    size_t rank;
    std::vector<Head*> slices;
  };

  bool trained(const StepContext& step) const { return step.training && model_.head().trains_rows(); }
  /// The step's rows that lie in the slices from `first` to `last`.
  Range rows_in(const Head& first, const Head& last) const;
  Range rows_of(const Lender& lender) const { return rows_in(*lender.slices.front(), *lender.slices.back()); }
  TensorShape shape_of(Range rows) const { return {rows.size(), model_.spec().width}; }
  /// Calls `visit(slice, ids, rows)`, where `all` has the lender's rows.
  void for_each_slice(const Lender& lender, Matrix all,
                      FunctionRef<void(Head&, std::span<const Token>, Matrix)> visit) const;
  void borrow(const StepContext& step);

  const Model& model_;
  Mailbox& mailbox_;
  size_t my_rank_;
  size_t embedding_rank_;
  /// None if this rank has no part in it.
  std::vector<Lender> lenders_;
  TokenRows rows_;
};

}  // namespace stagecoach
