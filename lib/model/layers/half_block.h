#pragma once

#include "model/layers/block_ending.h"
#include "model/layers/branch_sum.h"

namespace stagecoach {

/// x plus its branches of x. Each half of a block has one branch. But a parallel block has both in its first half, so
/// that only one stream ever passes between layers, and its second half does nothing.
class HalfBlock final : public Layer {
 public:
  HalfBlock(const ModelSpec& spec, const ModelOptions& options, size_t index, RopeTables& rope);

  Tensor forward(Tensor input, Tape& tape, const LayerContext& context) override;
  void record(Tensor input, Tape& tape, const LayerContext& context) override;
  Tensor backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) override;
  void backward_weight(Tape& tape, const LayerContext& context) override;
  LayerCost cost(const Workload& workload) const override;

 private:
  /// Between I and W.
  struct Deferred {
    bool due = false;
    Tensor grad_output;

    size_t memory_bytes() const { return grad_output.memory_bytes(); }
  };

  /// The rows that the head reads, if its work on the others is of no use and worth leaving out.
  std::optional<std::vector<Token>> needed_rows(const LayerContext& context) const;
  Tensor add_branches(Tape& tape, const LayerContext& context);
  Tensor differentiate(Tensor grad_output, Tape& tape, const LayerContext& context);

  BranchSum branches_;
  std::optional<BlockEnding> ending_;
};

}  // namespace stagecoach
