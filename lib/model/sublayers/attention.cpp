#include <array>

#include "model/layers/norm.h"
#include "model/sublayers/key_value_cache.h"
#include "model/sublayers/sandwich.h"

namespace stagecoach {
namespace {

class Attention final : public Sandwich {
 public:
  explicit Attention(const SublayerPlace& place);

 private:
  struct Softmax {
    Tensor log_sums;

    size_t memory_bytes() const { return log_sums.memory_bytes(); }
  };
  /// A copy of qkv whose queries and keys are normed and rotated. It is cheap to make twice.
  struct Normed {
    Tensor qkv;
    /// [tokens, kNormStatistics for each head of queries and keys]
    Tensor statistics;
  };

  void mix(Filling& filling, Slots& saved, const LayerContext& context) override;
  void unmix(Tensor grad_mixed, Filling& filling, Slots& saved, const LayerContext& context) override;
  LayerCost mix_cost(const Workload& workload) const override;

  Normed norm_heads(ConstMatrix qkv, const LayerContext& context);
  /// Calls `visit(norm, columns of qkv, columns of the statistics)` for the queries, then for the keys.
  void for_each_norm(FunctionRef<void(Norm&, Range, Range)> visit);
  void rotate(Matrix qkv, const LayerContext& context, Rotation rotation) const;
  /// While generating: adds the keys and values to each sequence's cache, and returns all that its queries see.
  std::vector<ConstMatrix> remember(ConstMatrix qkv, const LayerContext& context) const;

  const Layer& owner_;
  AttentionShape shape_;
  ConstMatrix rope_;
  /// For queries and for keys, or none.
  std::vector<Norm> head_norms_;
};

Attention::Attention(const SublayerPlace& place)
    : Sandwich(place, place.block.attention_shape.query_width(), true),
      owner_(place.owner),
      shape_(place.block.attention_shape),
      rope_(place.rope.table_for(place.block.rope_frequencies)) {
  const BlockSpec& block = place.block;
  shape_.engine = owner_.engine();
  if (block.scale_by_depth) shape_.scale /= static_cast<float>(block_of(owner_.index()) + 1);
  if (block.query_norm.empty()) return;
  head_norms_.emplace_back(place.owner, place.prefix + block.query_norm, shape_.head_dim);
  head_norms_.emplace_back(place.owner, place.prefix + block.key_norm, shape_.head_dim);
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

std::vector<ConstMatrix> Attention::remember(ConstMatrix qkv, const LayerContext& context) const {
  std::vector<ConstMatrix> histories;
  for (size_t index = 0; index < context.caches.size(); ++index) {
    const ConstMatrix rows = qkv.slice_rows(context.sequences.rows(index)).slice_cols({shape_.query_width(), qkv.cols});
    histories.push_back(context.caches[index]->get<KeyValueCache>(this).append(context.workspace(), rows, SIZE_MAX));
  }
  return histories;
}

void Attention::mix(Filling& filling, Slots& saved, const LayerContext& context) {
  Normed normed = norm_heads(filling.expanded.matrix(), context);
  if (normed.qkv.empty()) rotate(filling.expanded.matrix(), context, Rotation::kForward);
  const ConstMatrix qkv = (normed.qkv.empty() ? filling.expanded : normed.qkv).matrix();

  Tensor& log_sums = saved.get<Softmax>(this).log_sums;
  filling.mixed = context.workspace().floats(qkv.rows, shape_.query_width());
  log_sums = context.workspace().floats(shape_.heads, qkv.rows);
  attention_forward(context.workspace(), shape_, context.sequences, owner_.dropout(context, 1), qkv,
                    filling.mixed.matrix(), log_sums.matrix(), remember(qkv, context));
}

void Attention::unmix(Tensor grad_mixed, Filling& filling, Slots& saved, const LayerContext& context) {
  Normed normed = norm_heads(filling.expanded.matrix(), context);
  const Matrix qkv = (normed.qkv.empty() ? filling.expanded : normed.qkv).matrix();
  attention_backward(context.workspace(), shape_, context.sequences, owner_.dropout(context, 1), qkv,
                     filling.mixed.matrix(), saved.get<Softmax>(this).log_sums.matrix(), grad_mixed.matrix());
  rotate(qkv, context, Rotation::kBack);
  if (normed.qkv.empty()) return;

  for_each_norm([&](Norm& norm, Range cols, Range statistics) {
    norm.backward_groups(context.workspace(), filling.expanded.matrix().slice_cols(cols),
                         normed.statistics.matrix().slice_cols(statistics), qkv.slice_cols(cols));
  });
  filling.expanded = std::move(normed.qkv);
}

LayerCost Attention::mix_cost(const Workload& workload) const {
  // Measured against a large product: the exponentials, the packing, and the tiles on the diagonal.
  constexpr double kScoreOperations = 50;
  constexpr double kDiagonalKeys = 48;
  const auto queries = static_cast<double>(workload.tokens * shape_.heads);
  const auto length = static_cast<double>(workload.seq_len);
  const auto dim = static_cast<double>(shape_.head_dim);
  const double product = 2 * dim * operation_time(precision_of(shape_.engine));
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

}  // namespace

std::unique_ptr<Sublayer> make_attention(const SublayerPlace& place) { return std::make_unique<Attention>(place); }

}  // namespace stagecoach
