#pragma once

#include "kernels/delta_rule.h"
#include "model/layers/layer.h"
#include "model/rope_tables.h"

namespace stagecoach {

/// Where in a model a sublayer is made.
struct SublayerPlace {
  /// It holds the sublayer's parameters.
  Layer& owner;
  const BlockSpec& block;
  const BranchSpec& branch;
  /// What the names of the block's tensors start with.
  std::string prefix;
  RopeTables& rope;
};

/// The middle of a branch: a function f from [tokens, width] to the same. It keeps what it needs in `saved`, under its
/// own address, but never its input x, which is cheaper to make again.
class Sublayer {
 public:
  virtual ~Sublayer() = default;

  /// The type of x in `forward` and `record`. One that only multiplies x has it rounded as it is made.
  virtual Dtype input_dtype() const { return Dtype::kF32; }
  /// Returns residual + f(x). `residual` may be empty.
  virtual Tensor forward(Tensor x, ConstMatrix residual, LayerState& saved, const LayerContext& context) = 0;
  /// Fills `saved` as `forward` does, without making the result.
  virtual void record(Tensor x, LayerState& saved, const LayerContext& context) = 0;
  /// Returns x's gradient.
  virtual Tensor backward_input(ConstMatrix grad_y, LayerState& saved, const LayerContext& context) = 0;
  /// Adds to the parameters' gradients.
  virtual void backward_weight(ConstMatrix x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context) = 0;
  /// Its bytes count x and each call's result, but not `residual` or `grad_y`.
  virtual LayerCost cost(const Workload& workload) const = 0;
};

/// The two that a block has unless its description names others.
std::unique_ptr<Sublayer> make_attention(const SublayerPlace& place);
std::unique_ptr<Sublayer> make_mlp(const SublayerPlace& place);

/// Qwen3.5's mixer. Its branch expands to queries, keys and values, the result's gate, and each head's b and a.
struct GatedDeltaSpec {
  /// What the names of its own tensors start with, in the block.
  std::string prefix;
  DeltaShape shape;
  size_t taps = 0;
};
std::unique_ptr<Sublayer> make_gated_delta(const SublayerPlace& place, const GatedDeltaSpec& spec);

/// LFM2's mixer. Its branch expands to two gates and the input of the convolution that `module` names in the block.
std::unique_ptr<Sublayer> make_short_convolution(const SublayerPlace& place, const std::string& module, size_t taps);

std::unique_ptr<Sublayer> make_mixture(const SublayerPlace& place, const MixtureSpec& spec);

/// The MLP that every token takes beside Qwen's experts. Its branch expands to the gate, the values and one more.
std::unique_ptr<Sublayer> make_shared_expert(const SublayerPlace& place);

/// That of a block's `ending`.
std::unique_ptr<Sublayer> make_input_gate(const SublayerPlace& place);

/// For a branch that has `parts`.
std::unique_ptr<Sublayer> make_summed_parts(const SublayerPlace& place);

}  // namespace stagecoach
