#pragma once

#include <vector>

#include "model/layers/norm.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {

/// The norms that an attention puts on its queries and keys, and perhaps on its values.
class HeadNorms {
 public:
  /// It is cheap to make twice.
  struct Normed {
    /// Queries, keys, values and any gates. Keys and values that the block takes from another are unset.
    Tensor qkv;
    /// [tokens, kNormStatistics for each head]
    Tensor statistics;
  };

  explicit HeadNorms(const SublayerPlace& place);

  bool empty() const { return parts_.empty(); }
  /// Empty if it is.
  Normed forward(ConstMatrix expanded, const Workspace& workspace) const;
  /// Replaces `expanded` by its gradient, from that in `normed.qkv`.
  void backward(Tensor& expanded, Normed normed, const Workspace& workspace);

  /// Of a `Normed`.
  size_t bytes(size_t tokens) const;

 private:
  /// Its heads in the expansion, and in qkv.
  struct Part {
    Norm norm;
    Range from;
    Range to;
  };
  Range cols_of(Range heads) const { return {heads.begin * shape_.head_dim, heads.end * shape_.head_dim}; }
  static Range statistics_of(Range heads) { return {heads.begin * kNormStatistics, heads.end * kNormStatistics}; }

  AttentionShape shape_;
  size_t width_;
  std::vector<Part> parts_;
};

}  // namespace stagecoach
