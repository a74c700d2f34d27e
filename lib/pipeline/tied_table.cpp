#include "pipeline/tied_table.h"

#include "kernels/rows.h"

namespace stagecoach {

void TiedTable::lend(std::span<const Token> tokens, const StepContext& step) {
  if (!involved()) return;
  constexpr Address kRows{Payload::kTableRows};
  const Workspace& workspace = step.workspace;
  rows_.select(tokens, model_.spec().vocab_size);
  if (my_rank_ == head_rank_) {
    Tensor values(shape(), workspace.pool);
    model_.head().look_up(workspace, rows_.ids(), values.matrix());
    mailbox_.send(kRows, std::move(values), embedding_rank_);
  }
  if (my_rank_ != embedding_rank_) return;
  mailbox_.expect(kRows, shape(), head_rank_);
  if (trained(step)) {
    rows_.gradients = Tensor(shape(), workspace.pool);
    fill_zero(workspace.threads, rows_.gradients.bytes());
  }
  rows_.values = mailbox_.take(kRows);
}

void TiedTable::give_back(const StepContext& step) {
  rows_.values = {};
  if (!involved() || !trained(step)) return;
  constexpr Address kGradients{Payload::kTableGradients};
  if (my_rank_ == embedding_rank_) mailbox_.send(kGradients, std::move(rows_.gradients), head_rank_);
  if (my_rank_ != head_rank_) return;
  mailbox_.expect(kGradients, shape(), embedding_rank_);
  const Tensor gradients = mailbox_.take(kGradients);
  model_.head().add_row_gradients(step.workspace.threads, rows_.ids(), gradients.matrix());
}

}  // namespace stagecoach
