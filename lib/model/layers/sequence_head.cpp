#include "model/layers/sequence_head.h"

#include <cmath>
#include <numeric>

namespace stagecoach {
namespace {

double dot_of(const float* a, const float* b, size_t count) {
  return std::inner_product(a, a + count, b, 0.0, std::plus(), [](double x, double y) { return x * y; });
}

}  // namespace

std::vector<float> scale_to_unit_length(Matrix rows) {
  constexpr double kLeastLength = 1e-12;
  std::vector<float> lengths(rows.rows);
  for (size_t row = 0; row < rows.rows; ++row) {
    lengths[row] =
        static_cast<float>(std::max(std::sqrt(dot_of(rows.row(row), rows.row(row), rows.cols)), kLeastLength));
    for (float& value : std::span(rows.row(row), rows.cols)) value /= lengths[row];
  }
  return lengths;
}

void unscale_gradient(ConstMatrix units, std::span<const float> lengths, Matrix grad) {
  for (size_t row = 0; row < grad.rows; ++row) {
    const auto along = static_cast<float>(dot_of(units.row(row), grad.row(row), grad.cols));
    for (size_t col = 0; col < grad.cols; ++col) {
      grad.row(row)[col] = (grad.row(row)[col] - along * units.row(row)[col]) / lengths[row];
    }
  }
}

SequenceHead::SequenceHead(const ModelSpec& spec, const ModelOptions& options, const SequenceHeadSpec& head)
    : Layer(spec, options, spec.layers() - 1),
      head_(head),
      norm_(spec.final_norm.empty() ? std::nullopt
                                    : std::optional(Norm(*this, spec.body_prefix + spec.final_norm, spec.width))) {
  // As in `peft`, LoRA trains a classifier's head in full.
  const bool trained = options.training && (head.classifies || !options.lora);
  for (const DenseSpec& one : head.dense) {
    const size_t inputs = dense_.empty() ? pooled_width() : dense_.back().spec().outputs;
    dense_.emplace_back(*this, one, inputs, trained ? Role::kTrained : Role::kFrozen);
  }
}

PooledRows SequenceHead::rows_of(ConstMatrix all, const LayerContext& context, size_t sequence) {
  const Range rows = context.sequences.rows(sequence);
  const std::span<const Token> labels = context.labels.subspan(rows.begin, rows.size());
  const auto first = std::ranges::find_if(labels, [](Token label) { return label >= 0; });
  return {all.slice_rows(rows), static_cast<size_t>(first - labels.begin())};
}

Tensor SequenceHead::pooled(ConstMatrix input, Saved& saved, const LayerContext& context) const {
  const Workspace& workspace = context.workspace();
  if (norm_) {
    saved.normed = workspace.floats(input.rows, input.cols);
    saved.statistics = workspace.floats(input.rows, kNormStatistics);
    norm_->forward(workspace.threads, input, saved.statistics.matrix(), saved.normed.matrix());
    input = saved.normed.matrix();
  }
  Tensor rows = workspace.floats(context.sequences.count(), pooled_width());
  workspace.threads.for_each(rows.rows(), [&](size_t row, size_t) {
    for (size_t index = 0; index < head_.pooling.size(); ++index) {
      pool(head_.pooling[index], rows_of(input, context, row),
           rows.matrix().slice_rows({row, row + 1}).slice_cols(cols_of(index)));
    }
  });
  return rows;
}

Tensor SequenceHead::finished(Tensor rows, Saved& saved, const LayerContext& context) const {
  saved.offsets.resize(rows.rows() + 1);
  std::iota(saved.offsets.begin(), saved.offsets.end(), 0);
  saved.dense.resize(dense_.size());
  for (size_t index = 0; index < dense_.size(); ++index) {
    rows = dense_[index].forward(context.workspace(), std::move(rows), dropout(context, index),
                                 {saved.offsets, context.sequences.first}, saved.dense[index]);
  }
  if (head_.unit_length) saved.lengths = scale_to_unit_length(rows.matrix());
  return rows;
}

Tensor SequenceHead::forward(Tensor input, Tape& tape, const LayerContext& context) {
  if (context.step->training) {
    tape.input = std::move(input);
    return {};
  }
  const Readout& readout = context.step->readout;
  Saved saved;
  Tensor rows = pooled(input.matrix(), saved, context);
  if (!readout.pooled) rows = finished(std::move(rows), saved, context);
  copy_to(context.threads(), rows.matrix(),
          readout.rows.slice_rows({context.sequences.first, context.sequences.first + rows.rows()}));
  return {};
}

Tensor SequenceHead::backward_input(Tensor /*grad_output*/, Tape& tape, const LayerContext& context) {
  const Workspace& workspace = context.workspace();
  const Tensor input = std::move(tape.input);
  const size_t first = context.sequences.first;
  Saved saved;
  const Tensor rows = finished(pooled(input.matrix(), saved, context), saved, context);
  Tensor grad = rows;
  tape.loss =
      dynamic_cast<const SequenceObjective&>(*context.step->objective)
          .differentiate(workspace, {first, first + rows.rows()}, grad.matrix(), ratio(1, context.step->targets));
  if (head_.unit_length) unscale_gradient(rows.matrix(), saved.lengths, grad.matrix());
  for (size_t index = dense_.size(); index-- > 0;) {
    grad = dense_[index].backward(workspace, std::move(grad), dropout(context, index), {saved.offsets, first},
                                  saved.dense[index]);
  }

  Tensor grad_input(input.shape(), workspace.pool);
  fill_zero(workspace.threads, grad_input.bytes());
  workspace.threads.for_each(grad.rows(), [&](size_t row, size_t) {
    for (size_t index = 0; index < head_.pooling.size(); ++index) {
      add_pooling_gradient(head_.pooling[index], rows_of((norm_ ? saved.normed : input).matrix(), context, row),
                           grad.matrix().slice_rows({row, row + 1}).slice_cols(cols_of(index)),
                           grad_input.matrix().slice_rows(context.sequences.rows(row)));
    }
  });
  if (norm_) norm_->backward(workspace.threads, input.matrix(), saved.statistics.matrix(), {}, grad_input.matrix());
  return grad_input;
}

LayerCost SequenceHead::cost(const Workload& workload) const {
  const size_t rows = workload.sequences;
  double products = 0;
  size_t inputs = pooled_width();
  size_t widest = inputs;
  size_t saved = 0;
  for (const DenseSpec& one : head_.dense) {
    products += product_operations(rows, inputs, one.outputs);
    saved += float_bytes(rows, inputs + 2 * one.outputs + kNormStatistics);
    inputs = one.outputs;
    widest = std::max(widest, inputs);
  }
  const double passes = (norm_ ? 4 : 2) * kPassOperations * static_cast<double>(workload.tokens * pooled_width());
  const size_t stream = float_bytes(workload.tokens, spec().width);
  const size_t kept = stream + workload.tokens * sizeof(Token);
  const size_t scratch = (norm_ ? stream + float_bytes(workload.tokens, kNormStatistics) : 0) + saved +
                         2 * float_bytes(rows, widest) +
                         (dense_.empty() ? 0 : product_scratch_bytes(Engine::kFloats, rows, widest, workload.threads));
  return {.forward = options().training ? 0 : products + passes,
          .input = 3 * products + 2 * passes,
          .kept_bytes = kept,
          .forward_bytes = kept + scratch,
          .backward_bytes = kept + stream + scratch};
}

}  // namespace stagecoach
