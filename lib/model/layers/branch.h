#pragma once

#include "model/layers/norm.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {

/// A sublayer with the norms, the scale and the dropout that its `BranchSpec` puts around it.
class Branch {
 public:
  /// `usual` makes the sublayer, unless the branch's description has a maker.
  Branch(const SublayerPlace& place, const SublayerMaker& usual);

  /// Returns residual + branch(x), or in a post-norm block the norm of that. `residual` may be empty.
  Tensor forward(ConstMatrix x, ConstMatrix residual, LayerState& saved, const LayerContext& context);
  void record(ConstMatrix x, LayerState& saved, const LayerContext& context);
  /// Returns x's gradient through the branch, plus `residual`.
  Tensor backward_input(ConstMatrix x, ConstMatrix grad_y, ConstMatrix residual, LayerState& saved,
                        const LayerContext& context);
  /// It norms `x` again, in place: one cheap pass, for which nothing need be kept.
  void backward_weight(Matrix x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context);

  /// Whether W reads `grad_y`, and has no gradient of its own. Without a context, whether it may.
  bool reads_grad_y(const LayerContext& context) const { return adds_directly(context) && !of_sum_; }
  bool reads_grad_y() const { return plain() && !of_sum_; }
  /// Without x and `grad_y`.
  LayerCost cost(const Workload& workload) const;

 private:
  struct Saved {
    Tensor statistics;
    /// The sublayer's, for the norm after it. From I on, its gradient.
    Tensor result;
    Tensor result_statistics;
    /// The same for the norm of the sum.
    Tensor sum;
    Tensor sum_statistics;

    size_t memory_bytes() const { return bytes_in(statistics, result, result_statistics, sum, sum_statistics); }
  };

  bool plain() const { return !after_ && scale_ == 1; }
  /// Whether the sublayer's result is added as it is.
  bool adds_directly(const LayerContext& context) const { return plain() && !dropout(context).active(); }
  Tensor added(ConstMatrix x, ConstMatrix residual, LayerState& saved, const LayerContext& context);
  Tensor normed(ConstMatrix x, Saved& own, const Workspace& workspace) const;
  Dropout dropout(const LayerContext& context) const;

  const Layer& owner_;
  std::optional<Norm> before_;
  std::unique_ptr<Sublayer> sublayer_;
  std::optional<Norm> after_;
  std::optional<Norm> of_sum_;
  float scale_;
};

}  // namespace stagecoach
