#pragma once

#include <deque>

#include "model/layers/branch.h"

namespace stagecoach {

/// Branches that all read the same x, and whose results are added. The caller keeps x from F to W.
class BranchSum {
 public:
  void add(const SublayerPlace& place, const SublayerMaker& usual) { branches_.emplace_back(place, usual); }
  bool empty() const { return branches_.empty(); }

  // As those of `Branch`.
  Tensor forward(ConstMatrix x, ConstMatrix residual, LayerState& saved, const LayerContext& context);
  void record(ConstMatrix x, LayerState& saved, const LayerContext& context);
  Tensor backward_input(ConstMatrix x, ConstMatrix grad_y, ConstMatrix residual, LayerState& saved,
                        const LayerContext& context);
  void backward_weight(Tensor x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context);

  bool reads_grad_y(const LayerContext& context) const;
  bool reads_grad_y() const;

  /// With x, and during I with `grad_y`. Each has `stream_bytes`.
  LayerCost cost(const Workload& workload, size_t stream_bytes) const;

 private:
  std::deque<Branch> branches_;
};

}  // namespace stagecoach
