#include "pipeline/tied_table.h"

#include "kernels/rows.h"

namespace stagecoach {

TiedTable::TiedTable(const Model& model, const Layout& layout, Mailbox& mailbox, size_t my_rank, size_t first_rank)
    : model_(model), mailbox_(mailbox), my_rank_(my_rank), embedding_rank_(first_rank + layout.placement.front()) {
  if (!model.spec().tied || (my_rank != embedding_rank_ && !layout.has_head_on(my_rank - first_rank))) return;
  for (size_t stage = 0; stage < layout.stages.size(); ++stage) {
    if (layout.head_in(stage).size() == 0) continue;
    Lender& lender = lenders_.emplace_back(Lender{stage, first_rank + layout.placement[stage], {}});
    for (const auto& layer : model.layers(layout.head_in(stage))) lender.slices.push_back(&dynamic_cast<Head&>(*layer));
  }
}

Range TiedTable::rows_in(const Head& first, const Head& last) const {
  const auto row_from = [ids = rows_.ids()](size_t token) {
    return static_cast<size_t>(std::ranges::lower_bound(ids, static_cast<Token>(token)) - ids.begin());
  };
  return {row_from(first.vocabulary().begin), row_from(last.vocabulary().end)};
}

void TiedTable::for_each_slice(const Lender& lender, Matrix all,
                               FunctionRef<void(Head&, std::span<const Token>, Matrix)> visit) const {
  const size_t first = rows_of(lender).begin;
  for (Head* slice : lender.slices) {
    const Range rows = rows_in(*slice, *slice);
    if (rows.size() == 0) continue;
    visit(*slice, rows_.ids().subspan(rows.begin, rows.size()), all.slice_rows({rows.begin - first, rows.end - first}));
  }
}

void TiedTable::lend(std::span<const Token> tokens, const StepContext& step) {
  if (lenders_.empty()) return;
  rows_.select(tokens, model_.spec().vocab_size);
  for (const Lender& lender : lenders_) {
    if (lender.rank != my_rank_) continue;
    Tensor values(shape_of(rows_of(lender)), step.workspace.pool);
    for_each_slice(lender, values.matrix(), [&](Head& slice, std::span<const Token> ids, Matrix rows) {
      step.announce(slice.index());
      slice.look_up(step.workspace, ids, rows);
    });
    mailbox_.send({Payload::kTableRows, lender.stage}, std::move(values), embedding_rank_);
  }
  if (my_rank_ == embedding_rank_) borrow(step);
}

void TiedTable::borrow(const StepContext& step) {
  const Workspace& workspace = step.workspace;
  const TensorShape all = shape_of({0, rows_.ids().size()});
  if (lenders_.size() > 1) rows_.values = Tensor(all, workspace.pool);
  for (const Lender& lender : lenders_) {
    mailbox_.expect({Payload::kTableRows, lender.stage}, shape_of(rows_of(lender)), lender.rank);
    Tensor part = mailbox_.take({Payload::kTableRows, lender.stage});
    if (lenders_.size() == 1) {
      rows_.values = std::move(part);
    } else {
      copy_to(workspace.threads, part.matrix(), rows_.values.matrix().slice_rows(rows_of(lender)));
    }
  }
  if (!trained(step)) return;
  rows_.gradients = Tensor(all, workspace.pool);
  fill_zero(workspace.threads, rows_.gradients.bytes());
}

void TiedTable::give_back(const StepContext& step) {
  rows_.values = {};
  if (lenders_.empty() || !trained(step)) return;
  const Workspace& workspace = step.workspace;
  const auto part_for = [&](const Lender& lender) {
    if (lenders_.size() == 1) return std::move(rows_.gradients);
    Tensor part(shape_of(rows_of(lender)), workspace.pool);
    copy_to(workspace.threads, rows_.gradients.matrix().slice_rows(rows_of(lender)), part.matrix());
    return part;
  };
  for (const Lender& lender : lenders_) {
    const Address address{Payload::kTableGradients, lender.stage};
    if (my_rank_ == embedding_rank_) mailbox_.send(address, part_for(lender), lender.rank);
    if (my_rank_ != lender.rank) continue;
    mailbox_.expect(address, shape_of(rows_of(lender)), embedding_rank_);
    Tensor gradients = mailbox_.take(address);
    for_each_slice(lender, gradients.matrix(), [&](Head& slice, std::span<const Token> ids, Matrix rows) {
      slice.add_row_gradients(workspace, ids, rows);
    });
  }
  rows_.gradients = {};
}

}  // namespace stagecoach
