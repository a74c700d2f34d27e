#pragma once

#include <optional>

#include "model/layers/branch.h"

namespace stagecoach {

/// What Gemma 4 does to a block's output x: scale * (x + branch(x)). Either may be absent. The branch is small, so it
/// does its W within I.
class BlockEnding {
 public:
  explicit BlockEnding(const SublayerPlace& place);

  bool has_branch() const { return branch_.has_value(); }
  Tensor forward(Tensor x, LayerState& saved, const LayerContext& context);
  Tensor backward(Tensor grad_y, LayerState& saved, const LayerContext& context);

  /// Turns the cost of what comes before it in its layer into that of both.
  void add_cost(const Workload& workload, LayerCost& cost) const;

 private:
  struct Saved {
    Tensor input;
    LayerState branch;

    size_t memory_bytes() const { return bytes_in(input, branch); }
  };
  void scale(Matrix x, const Threads& threads) const;

  size_t width_;
  std::optional<Branch> branch_;
  const Parameter* scale_ = nullptr;
};

}  // namespace stagecoach
