#pragma once

#include "model/layers/layer.h"

namespace stagecoach {

/// The convolution of kernels/convolution.h for a microbatch of a tree. It convolves a copy in which each span comes
/// after the last rows of its ancestors. A prefix microbatch keeps the last rows of each of its spans for that.
class TreeConvolution {
 public:
  /// `owner` is as for `PrefixRows`. `taps` and `context` must outlive it.
  TreeConvolution(const void* owner, ConstMatrix taps, const LayerContext& context);

  void forward(ConstMatrix x, Matrix y) const;
  /// As `convolve_backward`.
  void backward(ConstMatrix grad_y, Matrix x, Matrix grad_taps) const;

 private:
  /// A row of the copy that an ancestor lends: `back` rows before that span's last.
  struct Lent {
    size_t row;
    size_t span;
    size_t back;
  };

  size_t reach() const { return taps_.rows - 1; }
  /// A span's own rows in the copy.
  Range copied_rows(size_t index) const;
  /// The copy, with zeros in the lent rows.
  Tensor spread(ConstMatrix x) const;
  Tensor with_ancestors(ConstMatrix x) const;
  void collect(ConstMatrix copy, Matrix x) const;
  /// The lender's row of `own` if it is in this microbatch, and otherwise of what its microbatch keeps.
  template <typename View, typename Kept>
  View source_of(const Lent& lent, View own, Kept kept) const;
  /// Calls `visit(row of the microbatch, row of what it keeps)` for the last rows of each span.
  void for_each_tail(FunctionRef<void(Range, Range)> visit) const;

  const void* owner_;
  ConstMatrix taps_;
  const LayerContext& context_;
  std::vector<size_t> offsets_{0};
  std::vector<Lent> lent_;
};

}  // namespace stagecoach
