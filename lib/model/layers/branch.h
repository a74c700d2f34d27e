#pragma once

#include "model/layers/linear.h"
#include "model/layers/norm.h"

namespace stagecoach {

/// Half a block: x + project(mix(expand(norm(x)))). Attention and the MLP differ only in `mix`.
///
/// The norm's output is never kept: W makes it again from x, in one cheap pass.
class Branch : public Layer {
 public:
  Tensor forward(Tensor input, Tape& tape, const LayerContext& context) override;
  void record(Tensor input, Tape& tape, const LayerContext& context) override;
  Tensor backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) override;
  void backward_weight(Tape& tape, const LayerContext& context) override;
  LayerCost cost(const Workload& workload) const override;

 protected:
  /// `keeps_mixed` is whether `unmix` needs `Tape::mixed`, or makes it again. `inner` is the type of
  /// `expanded`, of `mixed` and of their gradients.
  Branch(const ModelSpec& spec, const ModelOptions& options, size_t index, const BranchSpec& branch, size_t mixed_width,
         bool keeps_mixed, Dtype inner = Dtype::kF32);

  /// Sets `tape.mixed` from `tape.expanded`.
  virtual void mix(Tape& tape, const LayerContext& context) = 0;
  /// Leaves `tape.mixed` set, and `tape.expanded` replaced by its gradient.
  virtual void unmix(Tensor grad_mixed, Tape& tape, const LayerContext& context) = 0;
  /// Their time, and their memory beyond `expanded`, `mixed` and its gradient.
  virtual LayerCost mix_cost(const Workload& workload) const = 0;

  size_t block() const { return block_of(index()); }
  /// What the names of this block's tensors start with.
  std::string prefix() const;

 private:
  void expand(Tensor input, Tape& tape, const LayerContext& context);
  Dropout residual_dropout(const LayerContext& context) const;

  Norm norm_;
  Linear expand_;
  Linear project_;
  bool keeps_mixed_;
  Dtype inner_;
};

}  // namespace stagecoach
