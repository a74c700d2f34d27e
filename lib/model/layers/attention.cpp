#include "model/layers/attention.h"

#include <array>

#include "kernels/rows.h"

namespace stagecoach {

Attention::Attention(const ModelSpec& spec, const ModelOptions& options, size_t index, ConstMatrix rope)
    : Branch(spec, options, index, spec.attention, spec.attention_shape.query_width(), true),
      shape_(spec.attention_shape),
      rope_(rope) {
  shape_.engine = engine();
  if (spec.scale_by_depth) shape_.scale /= static_cast<float>(block() + 1);
  if (spec.query_norm.empty()) return;
  head_norms_.emplace_back(*this, prefix() + spec.query_norm, shape_.head_dim);
  head_norms_.emplace_back(*this, prefix() + spec.key_norm, shape_.head_dim);
}

void Attention::for_each_norm(FunctionRef<void(Norm&, Range, Range)> visit) {
  const std::array heads{Range{0, shape_.heads}, Range{shape_.heads, shape_.heads + shape_.kv_heads}};
  for (size_t index = 0; index < heads.size(); ++index) {
    const auto [first, end] = heads[index];
    visit(head_norms_[index], {first * shape_.head_dim, end * shape_.head_dim},
          {first * kNormStatistics, end * kNormStatistics});
  }
}

void Attention::rotate(Matrix qkv, const LayerContext& context, Rotation rotation) const {
  if (rope_.empty()) return;
  apply_rope(context.threads(), rope_, context.sequences, rotation,
             qkv.slice_cols({0, shape_.query_width() + shape_.kv_width()}));
}

Attention::Normed Attention::norm_heads(ConstMatrix qkv, const LayerContext& context) {
  if (head_norms_.empty()) return {};
  Normed normed{context.workspace().floats(qkv.rows, qkv.cols),
                context.workspace().floats(qkv.rows, (shape_.heads + shape_.kv_heads) * kNormStatistics)};
  for_each_norm([&](Norm& norm, Range cols, Range statistics) {
    norm.forward(context.threads(), qkv.slice_cols(cols), normed.statistics.matrix().slice_cols(statistics),
                 normed.qkv.matrix().slice_cols(cols));
  });
  const Range values{qkv.cols - shape_.kv_width(), qkv.cols};
  copy_to(context.threads(), qkv.slice_cols(values), normed.qkv.matrix().slice_cols(values));
  rotate(normed.qkv.matrix(), context, Rotation::kForward);
  return normed;
}

void Attention::mix(Tape& tape, const LayerContext& context) {
  Normed normed = norm_heads(tape.expanded.matrix(), context);
  if (normed.qkv.empty()) rotate(tape.expanded.matrix(), context, Rotation::kForward);
  const ConstMatrix qkv = (normed.qkv.empty() ? tape.expanded : normed.qkv).matrix();

  Matrix history;
  if (!tape.history.empty()) {
    const size_t past = context.sequences.first_position;
    history = tape.history.matrix().slice_rows({0, past + qkv.rows});
    copy_to(context.threads(), qkv.slice_cols({shape_.query_width(), qkv.cols}),
            history.slice_rows({past, history.rows}));
  }
  tape.mixed = context.workspace().floats(qkv.rows, shape_.query_width());
  tape.log_sums = context.workspace().floats(shape_.heads, qkv.rows);
  attention_forward(context.workspace(), shape_, context.sequences, dropout(context, 1), qkv, tape.mixed.matrix(),
                    tape.log_sums.matrix(), history);
}

void Attention::unmix(Tensor grad_mixed, Tape& tape, const LayerContext& context) {
  Normed normed = norm_heads(tape.expanded.matrix(), context);
  const Matrix qkv = (normed.qkv.empty() ? tape.expanded : normed.qkv).matrix();
  attention_backward(context.workspace(), shape_, context.sequences, dropout(context, 1), qkv, tape.mixed.matrix(),
                     tape.log_sums.matrix(), grad_mixed.matrix());
  rotate(qkv, context, Rotation::kBack);
  if (normed.qkv.empty()) return;
  for_each_norm([&](Norm& norm, Range cols, Range statistics) {
    norm.backward_groups(context.workspace(), tape.expanded.matrix().slice_cols(cols),
                         normed.statistics.matrix().slice_cols(statistics), qkv.slice_cols(cols));
  });
  tape.expanded = std::move(normed.qkv);
}

LayerCost Attention::mix_cost(const Workload& workload) const {
  // Measured against a large product: the exponentials, the packing, and the tiles on the diagonal.
  constexpr double kScoreOperations = 50;
  constexpr double kDiagonalKeys = 48;
  const auto queries = static_cast<double>(workload.tokens * shape_.heads);
  const auto length = static_cast<double>(workload.seq_len);
  const auto dim = static_cast<double>(shape_.head_dim);
  const double product = 2 * dim * operation_time(options().precision);
  const double scores = queries * (length + kDiagonalKeys) / 2;
  const double passes =
      (head_norms_.empty() ? 2 : 4) * kPassOperations * static_cast<double>(workload.tokens * shape_.qkv_width());

  const size_t normed =
      head_norms_.empty() ? 0 : float_bytes(workload.tokens, shape_.qkv_width() + 2 * shape_.heads * kNormStatistics);
  const size_t scratch = normed + attention_scratch_bytes(shape_, workload.tokens, workload.seq_len, workload.threads);
  return {.forward = scores * (2 * product + kScoreOperations) + passes,
          .input = scores * (5 * product + 2 * kScoreOperations) + 2 * passes,
          .useful_flops = queries * (length + 1) / 2 * 12 * dim,
          .kept_bytes = float_bytes(shape_.heads, workload.tokens),
          .forward_bytes = scratch,
          .backward_bytes = scratch};
}

}  // namespace stagecoach
