#include "model/layers/embedding.h"

#include "kernels/rows.h"

namespace stagecoach {
namespace {

/// RoBERTa does not count its padding token, which has a row of its own before the first position's.
Tensor positions_of(const ModelSpec& spec, std::span<const Token> tokens, const LayerContext& context) {
  Tensor positions({tokens.size(), 1, Dtype::kI32}, context.workspace().pool);
  for (size_t sequence = 0; sequence < context.sequences.count(); ++sequence) {
    const Range rows = context.sequences.rows(sequence);
    if (rows.size() == 0) continue;
    size_t next = spec.first_position + context.sequences.place(rows.begin).position;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const bool padding = spec.first_position > 0 && tokens[row] == spec.padding_token;
      positions.tokens()[row] = static_cast<Token>(padding ? spec.first_position - 1 : next++);
    }
  }
  return positions;
}

Tensor ids_in(Tensor input) {
  for (Token& token : input.tokens()) token &= ~kSecondType;
  return input;
}

Tensor types_in(Tensor input) {
  for (Token& token : input.tokens()) token = (token & kSecondType) != 0 ? 1 : 0;
  return input;
}

}  // namespace

Embedding::Embedding(const ModelSpec& spec, const ModelOptions& options) : Layer(spec, options, 0) {
  const auto add_table = [&](const std::string& name, size_t rows) {
    return &add_savable({spec.body_prefix + name + ".weight", {rows, spec.width}},
                        {Initializer::Kind::kNormal, spec.initial_deviation});
  };
  if (!spec.tied) tokens_ = add_table(spec.token_table, spec.vocab_size);
  if (!spec.position_table.empty()) positions_ = add_table(spec.position_table, spec.first_position + spec.positions);
  if (!spec.type_table.empty()) types_ = add_table(spec.type_table, spec.token_types);
  if (!spec.embedding_norm.empty()) norm_.emplace(*this, spec.body_prefix + spec.embedding_norm, spec.width);
  if (spec.layer_inputs.width > 0) layer_inputs_.emplace(*this);
  if (!tokens_) return;
  trained_tokens_ = TrainedTokens(*this, *tokens_);
  adapter_ = TableAdapter(*this, *tokens_);
}

Tensor Embedding::rows_of(const Tensor& tokens, const LayerContext& context) const {
  Tensor rows = tokens;
  if (!tokens_) {
    for (Token& token : rows.tokens()) token = context.step->token_rows->row_of(token);
  }
  return rows;
}

Tensor Embedding::sum_for(const Tensor& input, const LayerContext& context) const {
  const Threads& threads = context.threads();
  const Tensor ids = ids_in(input);
  const Tensor& table = tokens_ ? tokens_->value : context.step->token_rows->values;
  Tensor sum = context.workspace().floats(ids.rows(), spec().width);
  gather_rows(threads, table.any_matrix(), rows_of(ids, context).tokens(), sum.matrix());
  trained_tokens_.overlay(ids.tokens(), sum.matrix());
  adapter_.add_update(context.workspace(), ids.tokens(), sum.matrix());
  if (spec().embedding_scale != 1) scale_to(threads, sum.matrix(), spec().embedding_scale, sum.matrix());
  const auto add_rows = [&](const Parameter& other, const Tensor& indices) {
    Tensor rows(sum.shape(), context.workspace().pool);
    gather_rows(threads, other.value.any_matrix(), indices.tokens(), rows.matrix());
    add_to(threads, rows.matrix(), sum.matrix());
  };
  if (types_) add_rows(*types_, types_in(input));
  if (positions_) add_rows(*positions_, positions_of(spec(), ids.tokens(), context));
  return sum;
}

Tensor Embedding::forward(Tensor input, Tape& tape, const LayerContext& context) {
  tape.input = std::move(input);
  Tensor output = sum_for(tape.input, context);
  if (layer_inputs_) layer_inputs_->forward(ids_in(tape.input).tokens(), output.matrix(), context);
  if (norm_) {
    Tensor statistics = context.workspace().floats(output.rows(), kNormStatistics);
    norm_->forward(context.threads(), output.matrix(), statistics.matrix(), output.matrix());
  }
  if (const Dropout mask = dropout(context, 0); spec().residual_dropout && mask.active()) {
    apply_dropout(context.threads(), mask, context.sequences, output.matrix(), {}, output.matrix());
  }
  return output;
}

void Embedding::norm_backward(const Tensor& input, Matrix grad, const LayerContext& context) {
  if (!norm_) return;
  const Tensor sum = sum_for(input, context);
  Tensor normed(sum.shape(), context.workspace().pool);
  Tensor statistics = context.workspace().floats(sum.rows(), kNormStatistics);
  norm_->forward(context.threads(), sum.matrix(), statistics.matrix(), normed.matrix());
  norm_->backward(context.threads(), sum.matrix(), statistics.matrix(), {}, grad);
}

Tensor Embedding::backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) {
  const Threads& threads = context.threads();
  const Tensor input = std::move(tape.input);
  Tensor& table = tokens_ ? tokens_->gradient : context.step->token_rows->gradients;
  if (table.empty() && !trains_any()) return {};

  const Matrix grad = grad_output.matrix();
  if (const Dropout mask = dropout(context, 0); spec().residual_dropout && mask.active()) {
    apply_dropout(threads, mask, context.sequences, grad, {}, grad);
  }
  norm_backward(input, grad, context);
  const Tensor tokens = ids_in(input);
  if (layer_inputs_) layer_inputs_->backward(tokens.tokens(), sum_for(input, context).matrix(), grad, context);
  if (types_ && types_->trainable()) {
    scatter_add_rows(threads, grad, types_in(input).tokens(), types_->gradient.matrix());
  }
  if (positions_ && positions_->trainable()) {
    const Matrix rows = positions_->gradient.matrix();
    scatter_add_rows(threads, grad, positions_of(spec(), tokens.tokens(), context).tokens(), rows);
    if (spec().first_position > 0) std::fill_n(rows.row(spec().first_position - 1), rows.cols, 0.0F);
  }
  if (spec().embedding_scale != 1) scale_to(threads, grad, spec().embedding_scale, grad);
  adapter_.add_gradients(context.workspace(), tokens.tokens(), spec().padding_token, grad);
  for (size_t row = 0; row < grad.rows; ++row) {
    if (tokens.tokens()[row] == spec().padding_token) std::fill_n(grad.row(row), grad.cols, 0.0F);
  }
  trained_tokens_.add_gradients(tokens.tokens(), grad);
  if (!table.empty()) scatter_add_rows(threads, grad, rows_of(tokens, context).tokens(), table.matrix());
  return {};
}

LayerCost Embedding::cost(const Workload& workload) const {
  const double passes = (1 + (positions_ ? 2 : 0) + (types_ ? 2 : 0) + (norm_ ? 2 : 0)) * kPassOperations *
                        static_cast<double>(workload.tokens * spec().width);
  const size_t ids = workload.tokens * sizeof(Token);
  const size_t stream = float_bytes(workload.tokens, spec().width);
  const size_t statistics = norm_ ? float_bytes(workload.tokens, kNormStatistics) : 0;
  const LayerCost inputs = layer_inputs_ ? layer_inputs_->cost(workload) : LayerCost();
  const bool trains_inputs = layer_inputs_ && (trains_any() || !options().lora.value_or(LoraSettings()).tokens.empty());
  return {.forward = passes + inputs.forward,
          .input = passes + (trains_inputs ? inputs.input : 0),
          .useful_flops = inputs.useful_flops / (trains_inputs ? 1 : 2),
          .kept_bytes = ids,
          .forward_bytes = 3 * ids + stream + (positions_ ? stream : statistics) + adapter_.scratch_bytes(workload) +
                           inputs.forward_bytes,
          .backward_bytes = 3 * ids + stream + (norm_ && trains_any() ? 2 * stream + statistics : 0) +
                            adapter_.scratch_bytes(workload) + (trains_inputs ? stream + inputs.backward_bytes : 0)};
}

}  // namespace stagecoach
