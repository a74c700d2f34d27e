#include "model/layers/embedding.h"

#include "kernels/rows.h"

namespace stagecoach {
namespace {

Tensor positions_of(const LayerContext& context) {
  Tensor positions({context.sequences.tokens(), 1, Dtype::kI32}, context.workspace().pool);
  for (size_t row = 0; row < positions.rows(); ++row) {
    positions.tokens()[row] = static_cast<Token>(context.sequences.place(row).position);
  }
  return positions;
}

}  // namespace

Embedding::Embedding(const ModelSpec& spec, const ModelOptions& options) : Layer(spec, options, 0) {
  const auto add_table = [&](const std::string& name, size_t rows) {
    return &add_parameter({{spec.body_prefix + name + ".weight", {rows, spec.width}}},
                          {Initializer::Kind::kNormal, spec.initial_deviation});
  };
  if (!spec.tied) tokens_ = add_table(spec.token_table, spec.vocab_size);
  if (!spec.position_table.empty()) positions_ = add_table(spec.position_table, spec.positions);
  if (tokens_) trained_tokens_ = TrainedTokens(*this, *tokens_);
}

Tensor Embedding::rows_of(const Tensor& tokens, const LayerContext& context) const {
  Tensor rows = tokens;
  if (!tokens_) {
    for (Token& token : rows.tokens()) token = context.step->token_rows->row_of(token);
  }
  return rows;
}

Tensor Embedding::forward(Tensor input, Tape& tape, const LayerContext& context) {
  const Threads& threads = context.threads();
  tape.input = std::move(input);
  const Tensor& table = tokens_ ? tokens_->value : context.step->token_rows->values;
  Tensor output = context.workspace().floats(tape.input.rows(), spec().width);
  gather_rows(threads, table.any_matrix(), rows_of(tape.input, context).tokens(), output.matrix());
  trained_tokens_.overlay(tape.input.tokens(), output.matrix());
  if (spec().embedding_scale != 1) scale_to(threads, output.matrix(), spec().embedding_scale, output.matrix());
  if (positions_) {
    Tensor placed(output.shape(), context.workspace().pool);
    gather_rows(threads, positions_->value.any_matrix(), positions_of(context).tokens(), placed.matrix());
    add_to(threads, placed.matrix(), output.matrix());
  }
  if (const Dropout mask = dropout(context, 0); spec().residual_dropout && mask.active()) {
    apply_dropout(threads, mask, context.sequences, output.matrix(), {}, output.matrix());
  }
  return output;
}

Tensor Embedding::backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) {
  const Threads& threads = context.threads();
  const Tensor tokens = std::move(tape.input);
  Tensor& table = tokens_ ? tokens_->gradient : context.step->token_rows->gradients;
  if (table.empty() && trained_tokens_.empty()) return {};

  const Matrix grad = grad_output.matrix();
  if (const Dropout mask = dropout(context, 0); spec().residual_dropout && mask.active()) {
    apply_dropout(threads, mask, context.sequences, grad, {}, grad);
  }
  if (positions_ && positions_->trainable()) {
    scatter_add_rows(threads, grad, positions_of(context).tokens(), positions_->gradient.matrix());
  }
  if (spec().embedding_scale != 1) scale_to(threads, grad, spec().embedding_scale, grad);
  for (size_t row = 0; row < grad.rows; ++row) {
    if (tokens.tokens()[row] == spec().padding_token) std::fill_n(grad.row(row), grad.cols, 0.0F);
  }
  trained_tokens_.add_gradients(tokens.tokens(), grad);
  if (!table.empty()) scatter_add_rows(threads, grad, rows_of(tokens, context).tokens(), table.matrix());
  return {};
}

LayerCost Embedding::cost(const Workload& workload) const {
  const double passes = (positions_ ? 3 : 1) * kPassOperations * static_cast<double>(workload.tokens * spec().width);
  const size_t ids = workload.tokens * sizeof(Token);
  const size_t stream = float_bytes(workload.tokens, spec().width);
  return {.forward = passes,
          .input = passes,
          .kept_bytes = ids,
          .forward_bytes = 2 * ids + (positions_ ? 2 : 1) * stream,
          .backward_bytes = 2 * ids + stream};
}

}  // namespace stagecoach
