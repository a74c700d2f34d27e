#pragma once

#include "kernels/rope.h"
#include "model/layers/branch.h"

namespace stagecoach {

class Attention final : public Branch {
 public:
  /// `rope` is empty for a model without RoPE, and must outlive the layer.
  Attention(const ModelSpec& spec, const ModelOptions& options, size_t index, ConstMatrix rope);

  size_t history_width() const override { return 2 * shape_.kv_width(); }

 private:
  /// A copy of qkv whose queries and keys are normed and rotated. It is cheap to make twice.
  struct Normed {
    Tensor qkv;
    /// [tokens, kNormStatistics for each head of queries and keys]
    Tensor statistics;
  };

  void mix(Tape& tape, const LayerContext& context) override;
  void unmix(Tensor grad_mixed, Tape& tape, const LayerContext& context) override;
  LayerCost mix_cost(const Workload& workload) const override;

  Normed norm_heads(ConstMatrix qkv, const LayerContext& context);
  /// Calls `visit(norm, columns of qkv, columns of the statistics)` for the queries, then for the keys.
  void for_each_norm(FunctionRef<void(Norm&, Range, Range)> visit);
  void rotate(Matrix qkv, const LayerContext& context, Rotation rotation) const;

  AttentionShape shape_;
  ConstMatrix rope_;
  /// For queries and for keys, or none.
  std::vector<Norm> head_norms_;
};

}  // namespace stagecoach
