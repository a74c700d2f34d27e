#include "model/layers/half_block.h"

#include <utility>

#include "kernels/rows.h"

namespace stagecoach {
namespace {

Tensor picked_rows(const Tensor& all, std::span<const Token> rows, const Workspace& workspace) {
  Tensor some = workspace.floats(rows.size(), all.cols());
  gather_rows(workspace.threads, all.matrix(), rows, some.matrix());
  return some;
}

Tensor with_rows(Tensor all, std::span<const Token> rows, const Tensor& some) {
  for (size_t index = 0; index < rows.size(); ++index) {
    std::copy_n(some.matrix().row(index), all.cols(), all.matrix().row(static_cast<size_t>(rows[index])));
  }
  return all;
}

std::vector<Token> rows_of_targets(const LayerContext& context) {
  std::vector<Token> rows;
  for (const SpanTree::Target& target : context.tree()->targets_in(context.sequences.microbatch)) {
    if (rows.empty() || rows.back() != target.row) rows.push_back(target.row);
  }
  return rows;
}

/// Those of a classifier that reads one token of each sequence. Dropout's mask needs every row in its place.
std::optional<std::vector<Token>> classified_rows(const ModelSpec& spec, const LayerContext& context) {
  if (!spec.sequence_head || !spec.classifies() || context.step->dropout.active()) return std::nullopt;
  const Pooling pooling = spec.sequence_head->pooling.front();
  if (pooling != Pooling::kFirst && pooling != Pooling::kLast) return std::nullopt;
  std::vector<Token> rows;
  for (size_t index = 0; index < context.sequences.count(); ++index) {
    const Range own = context.sequences.rows(index);
    rows.push_back(static_cast<Token>(pooling == Pooling::kFirst ? own.begin : own.end - 1));
  }
  return rows;
}

}  // namespace

HalfBlock::HalfBlock(const ModelSpec& spec, const ModelOptions& options, size_t index, RopeTables& rope)
    : Layer(spec, options, index) {
  const BlockSpec& block = spec.block(block_of(index));
  const std::string prefix = spec.body_prefix + spec.block_prefix + std::to_string(block_of(index)) + ".";
  const bool first = is_attention(index, spec.layers());
  if (first) branches_.add(SublayerPlace{*this, block, block.attention, prefix, rope}, make_attention);
  if (first == block.parallel) branches_.add(SublayerPlace{*this, block, block.mlp, prefix, rope}, make_mlp);
  if (!first) ending_.emplace(SublayerPlace{*this, block, block.ending, prefix, rope});
}

std::optional<std::vector<Token>> HalfBlock::needed_rows(const LayerContext& context) const {
  if (!computes_only_targets() || is_attention(index(), spec().layers())) return std::nullopt;
  std::optional<std::vector<Token>> rows = context.tree() ? rows_of_targets(context) : classified_rows(spec(), context);
  // With more, the copies would take more memory than they save.
  if (rows && 2 * rows->size() > context.sequences.tokens()) rows.reset();
  return rows;
}

Tensor HalfBlock::forward(Tensor input, Tape& tape, const LayerContext& context) {
  if (branches_.empty()) return input;
  tape.input = std::move(input);
  Tensor output = add_branches(tape, context);
  if (ending_) output = ending_->forward(std::move(output), tape.saved, context);
  return output;
}

Tensor HalfBlock::add_branches(Tape& tape, const LayerContext& context) {
  const auto rows = needed_rows(context);
  const auto sum_for = [&](const Tensor& x) { return branches_.forward(x.matrix(), x.matrix(), tape.saved, context); };
  if (!rows) return sum_for(tape.input);
  if (rows->empty()) return tape.input;
  const Tensor some = sum_for(picked_rows(tape.input, *rows, context.workspace()));
  return with_rows(tape.input, *rows, some);
}

void HalfBlock::record(Tensor input, Tape& tape, const LayerContext& context) {
  if (branches_.empty()) return;
  if (ending_ && ending_->has_branch()) {
    forward(std::move(input), tape, context);
    return;
  }
  tape.input = std::move(input);
  const auto rows = needed_rows(context);
  if (rows && rows->empty()) return;
  const Tensor some = rows ? picked_rows(tape.input, *rows, context.workspace()) : Tensor();
  branches_.record((rows ? some : tape.input).matrix(), tape.saved, context);
}

Tensor HalfBlock::backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) {
  if (branches_.empty()) return grad_output;
  if (ending_) grad_output = ending_->backward(std::move(grad_output), tape.saved, context);
  const auto rows = needed_rows(context);
  if (!rows) return differentiate(std::move(grad_output), tape, context);
  if (rows->empty()) {
    tape.clear();
    return grad_output;
  }
  tape.input = picked_rows(tape.input, *rows, context.workspace());
  const Tensor some = differentiate(picked_rows(grad_output, *rows, context.workspace()), tape, context);
  return with_rows(std::move(grad_output), *rows, some);
}

Tensor HalfBlock::differentiate(Tensor grad_output, Tape& tape, const LayerContext& context) {
  const ConstMatrix grad = grad_output.matrix();
  Tensor sum = branches_.backward_input(tape.input.matrix(), grad, grad, tape.saved, context);
  const bool needed = branches_.reads_grad_y(context);
  tape.saved.get<Deferred>(this) = {true, needed ? std::move(grad_output) : Tensor()};
  // Adapters' gradients are too little work to hold the tape for.
  if (frozen()) backward_weight(tape, context);
  return sum;
}

void HalfBlock::backward_weight(Tape& tape, const LayerContext& context) {
  const auto& deferred = tape.saved.get<Deferred>(this);
  if (!deferred.due) return;
  branches_.backward_weight(std::move(tape.input), deferred.grad_output.matrix(), tape.saved, context);
  tape.clear();
}

LayerCost HalfBlock::cost(const Workload& workload) const {
  const size_t stream = float_bytes(workload.tokens, spec().width);
  if (branches_.empty()) return {.forward_bytes = stream, .backward_bytes = stream};

  LayerCost sum = branches_.cost(workload, stream);
  if (branches_.reads_grad_y()) sum.deferred_bytes += stream;
  if (ending_) ending_->add_cost(workload, sum);
  if (frozen()) {
    sum.input += std::exchange(sum.weight, 0);
    sum.deferred_bytes = 0;
  }
  return sum;
}

}  // namespace stagecoach
