#include "model/sublayers/tree_delta_rule.h"

namespace stagecoach {

TreeDeltaRule::TreeDeltaRule(const void* owner, const DeltaShape& shape, const LayerContext& context)
    : owner_(owner), shape_(shape), context_(context) {
  const Range spans = context.tree()->spans_in(context.sequences.microbatch);
  std::vector<size_t> depths(spans.size());
  std::vector<bool> has_child(spans.size());
  for (size_t index = 0; index < spans.size(); ++index) {
    if (const size_t parent = context.tree()->parents[spans.begin + index]; spans.contains(parent)) {
      depths[index] = depths[parent - spans.begin] + 1;
      has_child[parent - spans.begin] = true;
    }
    if (depths[index] == levels_.size()) levels_.emplace_back();
    levels_[depths[index]].push_back(index);
  }
  parents_ = levels_;
  for (std::vector<size_t>& level : parents_) std::erase_if(level, [&](size_t index) { return !has_child[index]; });
  parents_.pop_back();
}

Matrix TreeDeltaRule::state_in(Tensor& states, size_t index) const {
  return states.matrix().slice_rows({index * shape_.state_rows(), (index + 1) * shape_.state_rows()});
}

Matrix TreeDeltaRule::of_parent(size_t index, PrefixRows& own, Tensor PrefixRows::*part) const {
  const SpanTree& tree = *context_.tree();
  const size_t parent = tree.parents[context_.sequences.first + index];
  if (parent == SpanTree::kNoParent) return {};
  const size_t microbatch = tree.microbatch_of(parent);
  PrefixRows& all = microbatch == context_.sequences.microbatch ? own : PrefixRows::of(context_, microbatch, owner_);
  return state_in(all.*part, parent - tree.spans_in(microbatch).begin);
}

Tensor TreeDeltaRule::run(const Levels& levels, ConstMatrix qkv, ConstMatrix rates, Matrix output) const {
  PrefixRows own{context_.workspace().floats(context_.sequences.count() * shape_.state_rows(), shape_.value_dim), {}};
  for (const std::vector<size_t>& level : levels) {
    const auto run_at = [&](size_t at) -> DeltaRun {
      const size_t index = level[at];
      return {context_.sequences.rows(index), of_parent(index, own, &PrefixRows::values), state_in(own.values, index)};
    };
    delta_rule_forward(context_.workspace(), shape_, {level.size(), run_at}, qkv, rates, output);
  }
  return std::move(own.values);
}

void TreeDeltaRule::forward(ConstMatrix qkv, ConstMatrix rates, Matrix output) const {
  Tensor states = run(levels_, qkv, rates, output);
  PrefixRows::keep(context_, owner_, [&] { return std::move(states); });
}

void TreeDeltaRule::backward(Matrix qkv, Matrix rates, ConstMatrix grad_output) const {
  const Workspace& workspace = context_.workspace();
  PrefixRows own = PrefixRows::take(context_, owner_);
  if (own.values.empty()) {
    own.values = run(parents_, qkv, rates, workspace.floats(qkv.rows, shape_.value_width()).matrix());
    own.gradient = Tensor(own.values.shape(), workspace.pool);
    fill_zero(workspace.threads, own.gradient.bytes());
  }
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    const auto run_at = [&](size_t at) -> DeltaRun {
      const size_t index = (*level)[at];
      return {context_.sequences.rows(index), of_parent(index, own, &PrefixRows::values),
              state_in(own.gradient, index)};
    };
    delta_rule_backward(workspace, shape_, {level->size(), run_at}, qkv, rates, grad_output);
    for (const size_t index : *level) {
      const Matrix sum = of_parent(index, own, &PrefixRows::gradient);
      if (!sum.empty()) add_to(workspace.threads, state_in(own.gradient, index), sum);
    }
  }
}

}  // namespace stagecoach
