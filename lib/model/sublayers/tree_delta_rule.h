#pragma once

#include "kernels/delta_rule.h"
#include "model/sublayers/prefix_rows.h"

namespace stagecoach {

/// The delta rule for a microbatch of a tree: a span starts from its parent's last state. A prefix microbatch keeps the
/// last state of each of its spans.
class TreeDeltaRule {
 public:
  /// `owner` is as for `PrefixRows`. `shape` and `context` must outlive it.
  TreeDeltaRule(const void* owner, const DeltaShape& shape, const LayerContext& context);

  // As in kernels/delta_rule.h.
  void forward(ConstMatrix qkv, ConstMatrix rates, Matrix output) const;
  void backward(Matrix qkv, Matrix rates, ConstMatrix grad_output) const;

 private:
  /// Spans, counted from the microbatch's first. A level's parents are in the levels before it.
  using Levels = std::vector<std::vector<size_t>>;

  /// Returns each span's last state, which is set only for those of `levels`.
  Tensor run(const Levels& levels, ConstMatrix qkv, ConstMatrix rates, Matrix output) const;
  Matrix state_in(Tensor& states, size_t index) const;
  /// The parent's state, or its gradient: in `own`, or in what an earlier microbatch keeps. Empty for a root.
  Matrix of_parent(size_t index, PrefixRows& own, Tensor PrefixRows::*part) const;

  const void* owner_;
  const DeltaShape& shape_;
  const LayerContext& context_;
  Levels levels_;
  /// The same, of only the spans that have a child in the microbatch.
  Levels parents_;
};

}  // namespace stagecoach
