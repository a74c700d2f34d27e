#include "model/sublayers/expert_balance.h"

#include <numeric>

#include "model/sublayers/prefix_rows.h"

namespace stagecoach {
namespace {

Tensor zeros_by_expert(Layer& owner, size_t rows, const LayerContext& context) {
  Tensor zeros = context.workspace().floats(rows, owner.expert_load().tokens.size());
  std::ranges::fill(zeros.floats(), 0.0F);
  return zeros;
}

/// How many of each of the `pulled_rows` chose each expert. A float counts exactly to 16 million.
Tensor count_choices(Layer& owner, const Tensor& experts, const LayerContext& context) {
  Tensor counts = zeros_by_expert(owner, context.tree() ? context.sequences.count() : 1, context);
  for (size_t index = 0; index < counts.rows(); ++index) {
    const Range rows = pulled_rows(context, index);
    for (const Token expert : experts.tokens().subspan(rows.begin * experts.cols(), rows.size() * experts.cols())) {
      ++counts.matrix().row(index)[expert];
    }
  }
  return counts;
}

/// Calls `visit(tokens, counts, pull)` for each part of each of the microbatch's sequences.
void for_each_part(Layer& owner, PrefixRows& own, const LayerContext& context,
                   FunctionRef<void(size_t, ConstMatrix, Matrix)> visit) {
  const SpanTree* tree = context.tree();
  if (!tree) return visit(context.sequences.tokens(), own.values.matrix(), own.gradient.matrix());
  const Range sequences = tree->sequences_in(context.sequences.microbatch);
  for (size_t sequence = sequences.begin; sequence < sequences.end; ++sequence) {
    for (size_t span = tree->last_span(sequence); span != SpanTree::kNoParent; span = tree->parents[span]) {
      const size_t microbatch = tree->microbatch_of(span);
      PrefixRows& all = microbatch == context.sequences.microbatch ? own : PrefixRows::of(context, microbatch, &owner);
      const size_t row = span - tree->spans_in(microbatch).begin;
      visit(tree->rows(span).size(), all.values.matrix().slice_rows({row, row + 1}),
            all.gradient.matrix().slice_rows({row, row + 1}));
    }
  }
}

/// Of a microbatch that none continues. It adds to its ancestors' pulls too.
Tensor pull_of_sequences(Layer& owner, const Tensor& experts, double weight, const LayerContext& context) {
  PrefixRows own{count_choices(owner, experts, context), {}};
  own.gradient = zeros_by_expert(owner, own.values.rows(), context);
  Tensor sums = zeros_by_expert(owner, 1, context);
  size_t tokens = 0;
  for_each_part(owner, own, context, [&](size_t count, ConstMatrix counts, Matrix /*pull*/) {
    tokens += count;
    add_to(Threads(), counts, sums.matrix());
  });
  for (size_t expert = 0; expert < sums.cols(); ++expert) {
    float& sum = sums.floats()[expert];
    owner.expert_load().tokens[expert] += static_cast<size_t>(sum);
    sum = static_cast<float>(weight * ratio(sum, tokens));
  }
  for_each_part(owner, own, context,
                [&](size_t /*count*/, ConstMatrix /*counts*/, Matrix pull) { add_to(Threads(), sums.matrix(), pull); });
  return std::move(own.gradient);
}

}  // namespace

void note_choices(Layer& owner, const Tensor& experts, const LayerContext& context) {
  if (context.step->training) PrefixRows::keep(context, &owner, [&] { return count_choices(owner, experts, context); });
}

Tensor balance_experts(Layer& owner, const Tensor& experts, ConstMatrix probabilities, const LayerContext& context) {
  const double weight = ratio(owner.options().router_loss * static_cast<double>(probabilities.cols),
                              owner.spec().mixture_blocks * context.step->tokens);
  Tensor pulls = context.is_continued() ? PrefixRows::take(context, &owner).gradient
                                        : pull_of_sequences(owner, experts, weight, context);
  for (size_t index = 0; index < pulls.rows() && weight > 0; ++index) {
    const float* pull = pulls.matrix().row(index);
    const Range rows = pulled_rows(context, index);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      owner.expert_load().loss += std::inner_product(pull, pull + pulls.cols(), probabilities.row(row), 0.0);
    }
  }
  return pulls;
}

}  // namespace stagecoach
