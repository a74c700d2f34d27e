#include <array>
#include <cmath>
#include <numeric>

#include "kernels/attention_sinks.h"
#include "kernels/gate.h"
#include "kernels/tree_attention.h"
#include "model/sublayers/head_norms.h"
#include "model/sublayers/key_value_cache.h"
#include "model/sublayers/prefix_rows.h"
#include "model/sublayers/projected_sublayer.h"

namespace stagecoach {
namespace {

class Attention final : public ProjectedSublayer {
 public:
  explicit Attention(const SublayerPlace& place);

 private:
  struct Softmax {
    Tensor log_sums;
    /// Before the gate, if there is one.
    Tensor attended;

    size_t memory_bytes() const { return bytes_in(log_sums, attended); }
  };

  void inner_forward(Intermediates& inner, LayerState& saved, const LayerContext& context) override;
  void inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& saved,
                      const LayerContext& context) override;
  LayerCost inner_cost(const Workload& workload) const override;

  /// Without norms, its result is empty, and it works in `expanded`.
  HeadNorms::Normed make_qkv(Matrix expanded, const LayerContext& context) const;
  /// Between the gradients of keys and values in `qkv`, and that of the carried tensor.
  void carry_gradient(Matrix qkv, const LayerContext& context) const;
  void rotate(Matrix qkv, const LayerContext& context, Rotation rotation) const;
  /// Between the expansion's order of columns, and queries, keys, values and gates apart.
  void reorder(Matrix expanded, const Threads& threads, bool back) const;
  bool gated() const { return block_.qkv_order == BlockSpec::QkvOrder::kGatedQueries; }
  Range qkv_cols() const { return {0, shape_.qkv_width()}; }
  Range gate_cols() const { return {shape_.qkv_width(), shape_.qkv_width() + shape_.query_width()}; }
  Range kv_cols() const { return {shape_.query_width(), shape_.qkv_width()}; }
  void attend(ConstMatrix qkv, Matrix attended, Matrix log_sums, const LayerContext& context) const;
  void attend_backward(Matrix qkv, ConstMatrix attended, ConstMatrix log_sums, ConstMatrix grad_attended,
                       const LayerContext& context) const;
  std::vector<PrefixKeys> earlier_keys(const LayerContext& context) const;
  Queries wanted_queries() const;
  /// While generating: adds the keys and values to each sequence's cache, and returns all that its queries see.
  std::vector<ConstMatrix> remember(ConstMatrix qkv, const LayerContext& context) const;

  const Layer& owner_;
  const BlockSpec& block_;
  AttentionShape shape_;
  Rope rope_;
  /// The pairs of heads that `reorder` swaps, in turn.
  std::vector<std::pair<size_t, size_t>> swaps_;
  HeadNorms head_norms_;
  Parameter* sinks_ = nullptr;
};

/// For each head's worth of the expansion's outputs, its place among queries, keys, values and gates.
std::vector<size_t> places_of(const AttentionShape& shape, BlockSpec::QkvOrder order) {
  std::vector<size_t> places;
  const size_t qkv = shape.heads + 2 * shape.kv_heads;
  for (size_t head = 0; head < shape.heads; ++head) {
    if (order == BlockSpec::QkvOrder::kByHead) {
      places.insert(places.end(), {head, shape.heads + head, 2 * shape.heads + head});
    }
    if (order == BlockSpec::QkvOrder::kGatedQueries) places.insert(places.end(), {head, qkv + head});
  }
  for (size_t head = shape.heads; order == BlockSpec::QkvOrder::kGatedQueries && head < qkv; ++head) {
    places.push_back(head);
  }
  return places;
}

Attention::Attention(const SublayerPlace& place)
    : ProjectedSublayer(place, place.block.attention_shape.query_width(), true),
      owner_(place.owner),
      block_(place.block),
      shape_(block_.attention_shape),
      rope_{place.rope.table_for(block_.rope_frequencies, block_.rope_scale), shape_.head_dim,
            place.rope.table_for(block_.long_rope_frequencies, block_.rope_scale), block_.long_rope_after},
      head_norms_(place) {
  shape_.engine = owner_.engines().small;
  shape_.bidirectional = owner_.spec().encoder;
  shape_.window = block_.sliding_window.value_or(SIZE_MAX);
  if (block_.scale_by_depth) shape_.scale /= static_cast<float>(block_of(owner_.index()) + 1);
  std::vector<size_t> places = places_of(shape_, block_.qkv_order);
  for (size_t at = 0; at < places.size(); ++at) {
    while (places[at] != at) std::swap(places[at], places[swaps_.emplace_back(at, places[at]).second]);
  }
  if (!block_.sinks.empty()) {
    sinks_ = &place.owner.add_parameter({{place.prefix + block_.sinks, {shape_.heads}}},
                                        {Initializer::Kind::kNormal, owner_.spec().initial_deviation});
  }
}

void Attention::rotate(Matrix qkv, const LayerContext& context, Rotation rotation) const {
  if (rope_.table.empty()) return;
  apply_rope(context.threads(), rope_, context.sequences, rotation,
             qkv.slice_cols({0, shape_.query_width() + (block_.takes_keys ? 0 : shape_.kv_width())}));
  for (size_t row = 0; row < qkv.rows && block_.query_growth > 0; ++row) {
    const size_t periods = context.sequences.place(row).position / block_.query_growth_period;
    const Matrix query = qkv.slice_rows({row, row + 1}).slice_cols({0, shape_.query_width()});
    if (periods > 0) {
      scale_to(Threads(), query, 1 + block_.query_growth * std::log1p(static_cast<float>(periods)), query);
    }
  }
}

void Attention::reorder(Matrix expanded, const Threads& threads, bool back) const {
  const size_t dim = shape_.head_dim;
  threads.for_ranges(swaps_.empty() ? 0 : expanded.rows, 4, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      for (size_t turn = 0; turn < swaps_.size(); ++turn) {
        const auto [a, b] = swaps_[back ? swaps_.size() - 1 - turn : turn];
        std::swap_ranges(expanded.row(row) + a * dim, expanded.row(row) + (a + 1) * dim, expanded.row(row) + b * dim);
      }
    }
  });
}

HeadNorms::Normed Attention::make_qkv(Matrix expanded, const LayerContext& context) const {
  HeadNorms::Normed normed = head_norms_.forward(expanded, context.workspace());
  const Matrix qkv = head_norms_.empty() ? expanded : normed.qkv.matrix();
  rotate(qkv, context, Rotation::kForward);
  if (block_.takes_keys) {
    copy_to(context.threads(), context.carried->value(*block_.takes_keys).matrix(), qkv.slice_cols(kv_cols()));
  }
  return normed;
}

void Attention::carry_gradient(Matrix qkv, const LayerContext& context) const {
  const Matrix grad = qkv.slice_cols(kv_cols());
  if (block_.takes_keys) context.carried->add_gradient(context.workspace(), *block_.takes_keys, grad);
  if (!block_.gives_keys) return;
  const Tensor later = context.carried->take_gradient(*block_.gives_keys);
  if (!later.empty()) add_to(context.threads(), later.matrix(), grad);
}

std::vector<ConstMatrix> Attention::remember(ConstMatrix qkv, const LayerContext& context) const {
  std::vector<ConstMatrix> histories;
  for (size_t index = 0; index < context.caches.size(); ++index) {
    const ConstMatrix rows = qkv.slice_rows(context.sequences.rows(index)).slice_cols({shape_.query_width(), qkv.cols});
    histories.push_back(
        context.caches[index]->get<KeyValueCache>(this).append(context.workspace(), rows, shape_.window - 1));
  }
  return histories;
}

std::vector<PrefixKeys> Attention::earlier_keys(const LayerContext& context) const {
  std::vector<PrefixKeys> earlier;
  for (const size_t index : context.tree()->ancestors_of(context.sequences.microbatch)) {
    PrefixRows& kept = PrefixRows::of(context, index, this);
    earlier.push_back({kept.values.matrix(), kept.gradient.matrix()});
  }
  return earlier;
}

Queries Attention::wanted_queries() const { return owner_.computes_only_targets() ? Queries::kTargets : Queries::kAll; }

void Attention::attend(ConstMatrix qkv, Matrix attended, Matrix log_sums, const LayerContext& context) const {
  if (!context.tree()) {
    return attention_forward(context.workspace(), shape_, context.sequences, owner_.dropout(context, 1), qkv, attended,
                             log_sums, remember(qkv, context));
  }
  PrefixRows::keep(context, this, [&] { return copy_of(context.workspace(), qkv.slice_cols(kv_cols())); });
  tree_attention_forward(context.workspace(), {shape_, context.sequences, earlier_keys(context), wanted_queries()}, qkv,
                         attended, log_sums);
}

void Attention::attend_backward(Matrix qkv, ConstMatrix attended, ConstMatrix log_sums, ConstMatrix grad_attended,
                                const LayerContext& context) const {
  if (!context.tree()) {
    return attention_backward(context.workspace(), shape_, context.sequences, owner_.dropout(context, 1), qkv, attended,
                              log_sums, grad_attended);
  }
  tree_attention_backward(context.workspace(), {shape_, context.sequences, earlier_keys(context), wanted_queries()},
                          qkv, attended, log_sums, grad_attended);
  if (const PrefixRows kept = PrefixRows::take(context, this); !kept.gradient.empty()) {
    add_to(context.threads(), kept.gradient.matrix(), qkv.slice_cols(kv_cols()));
  }
}

void Attention::inner_forward(Intermediates& inner, LayerState& saved, const LayerContext& context) {
  reorder(inner.expanded.matrix(), context.threads(), false);
  const HeadNorms::Normed normed = make_qkv(inner.expanded.matrix(), context);
  const ConstMatrix all = (normed.qkv.empty() ? inner.expanded : normed.qkv).matrix();
  const ConstMatrix qkv = all.slice_cols(qkv_cols());
  if (block_.gives_keys) {
    context.carried->value(*block_.gives_keys) = copy_of(context.workspace(), qkv.slice_cols(kv_cols()));
  }
  auto& own = saved.get<Softmax>(this);
  inner.hidden = context.workspace().floats(qkv.rows, shape_.query_width());
  if (gated()) own.attended = context.workspace().floats(qkv.rows, shape_.query_width());
  own.log_sums = context.workspace().floats(shape_.heads, qkv.rows);
  const Matrix attended = (gated() ? own.attended : inner.hidden).matrix();
  attend(qkv, attended, own.log_sums.matrix(), context);
  if (sinks_) add_sinks(context.threads(), sinks_->value.floats(), attended, own.log_sums.matrix());
  if (!gated()) return;
  gate_forward(context.threads(), Gating::kSigmoid, own.attended.matrix(), all.slice_cols(gate_cols()),
               inner.hidden.matrix());
}

void Attention::inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& saved,
                               const LayerContext& context) {
  HeadNorms::Normed normed = head_norms_.empty() ? HeadNorms::Normed() : make_qkv(inner.expanded.matrix(), context);
  const Matrix all = (normed.qkv.empty() ? inner.expanded : normed.qkv).matrix();
  const Matrix qkv = all.slice_cols(qkv_cols());
  const auto& own = saved.get<Softmax>(this);
  if (gated()) {
    const Matrix gate = all.slice_cols(gate_cols());
    gate_backward(context.threads(), Gating::kSigmoid, own.attended.matrix(), gate, grad_hidden.matrix(), gate);
  }
  const ConstMatrix attended = (gated() ? own.attended : inner.hidden).matrix();
  if (sinks_ && sinks_->trainable()) {
    add_sink_gradients(context.threads(), sinks_->value.floats(), attended, own.log_sums.matrix(), grad_hidden.matrix(),
                       sinks_->gradient.floats());
  }
  attend_backward(qkv, attended, own.log_sums.matrix(), grad_hidden.matrix(), context);
  carry_gradient(qkv, context);
  rotate(qkv, context, Rotation::kBack);
  if (!head_norms_.empty()) head_norms_.backward(inner.expanded, std::move(normed), context.workspace());
  reorder(inner.expanded.matrix(), context.threads(), true);
}

LayerCost Attention::inner_cost(const Workload& workload) const {
  // Measured against a large product: the exponentials, the packing, and the tiles on the diagonal.
  constexpr double kScoreOperations = 50;
  constexpr double kDiagonalKeys = 48;
  const auto queries = static_cast<double>(workload.tokens * shape_.heads);
  const auto length = static_cast<double>(workload.seq_len);
  const auto dim = static_cast<double>(shape_.head_dim);
  const double product = 2 * dim * operation_time(shape_.engine);
  const double window = std::min(length, static_cast<double>(shape_.window));
  const auto seen_before = [&](double end) {
    const double most = std::min(end, window);
    return most * end - most * (most - 1) / 2;
  };
  const auto past = static_cast<double>(workload.tree.past);
  // What a query sees, on average.
  const double before = (seen_before(length) - seen_before(past)) / (length - past);
  const double keys = shape_.bidirectional ? 2 * before - 1 : before;
  const double scores = queries * (keys - 0.5 + (window < length ? 1.5 : 0.5) * kDiagonalKeys);
  const size_t gates = gated() ? float_bytes(workload.tokens, shape_.query_width()) : 0;
  const double passes =
      (head_norms_.empty() ? 2 : 4) * kPassOperations * static_cast<double>(workload.tokens * shape_.qkv_width());

  const size_t scratch =
      head_norms_.bytes(workload.tokens) +
      (workload.tree.spans > 0
           ? tree_attention_scratch_bytes(shape_, workload.tokens, workload.tree.earlier_tokens, workload.threads)
           : attention_scratch_bytes(shape_, workload.tokens, workload.seq_len, workload.threads));
  return {.forward = scores * (2 * product + kScoreOperations) + passes,
          .input = scores * (5 * product + 2 * kScoreOperations) + 2 * passes,
          .useful_flops = queries * keys * 12 * dim,
          .kept_bytes = gates + float_bytes(shape_.heads, workload.tokens),
          .forward_bytes = scratch,
          .backward_bytes = scratch,
          .shared_bytes = float_bytes(workload.tokens, kv_cols().size())};
}

}  // namespace

std::unique_ptr<Sublayer> make_attention(const SublayerPlace& place) { return std::make_unique<Attention>(place); }

}  // namespace stagecoach
