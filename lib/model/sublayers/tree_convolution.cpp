#include "model/sublayers/tree_convolution.h"

#include "kernels/convolution.h"
#include "model/sublayers/prefix_rows.h"

namespace stagecoach {

TreeConvolution::TreeConvolution(const void* owner, ConstMatrix taps, const LayerContext& context)
    : owner_(owner), taps_(taps), context_(context) {
  const SpanTree& tree = *context.tree();
  const Range spans = tree.spans_in(context.sequences.microbatch);
  for (size_t span = spans.begin; span < spans.end; ++span) {
    const size_t own = offsets_.back() + std::min(reach(), tree.parts[span].first_position);
    size_t row = own;
    for (size_t lender = tree.parents[span]; row > offsets_.back(); lender = tree.parents[lender]) {
      for (size_t back = 0; back < tree.rows(lender).size() && row > offsets_.back(); ++back) {
        lent_.push_back({--row, lender, back});
      }
    }
    offsets_.push_back(own + tree.rows(span).size());
  }
}

Range TreeConvolution::copied_rows(size_t index) const {
  return {offsets_[index + 1] - context_.sequences.rows(index).size(), offsets_[index + 1]};
}

template <typename View, typename Kept>
View TreeConvolution::source_of(const Lent& lent, View own, Kept kept) const {
  const size_t microbatch = context_.tree()->microbatch_of(lent.span);
  const size_t index = lent.span - context_.tree()->spans_in(microbatch).begin;
  const bool here = microbatch == context_.sequences.microbatch;
  const View all = here ? own : (PrefixRows::of(context_, microbatch, owner_).*kept).matrix();
  const size_t end = (here ? context_.sequences.rows(index).end : (index + 1) * reach()) - lent.back;
  return all.slice_rows({end - 1, end});
}

void TreeConvolution::for_each_tail(FunctionRef<void(Range, Range)> visit) const {
  for (size_t index = 0; index < context_.sequences.count(); ++index) {
    const Range rows = context_.sequences.rows(index);
    const size_t count = std::min(reach(), rows.size());
    visit({rows.end - count, rows.end}, {(index + 1) * reach() - count, (index + 1) * reach()});
  }
}

Tensor TreeConvolution::spread(ConstMatrix x) const {
  Tensor copy = context_.workspace().floats(offsets_.back(), x.cols);
  for (const Lent& lent : lent_) std::fill_n(copy.matrix().row(lent.row), x.cols, 0.0F);
  for (size_t index = 0; index < context_.sequences.count(); ++index) {
    copy_to(context_.threads(), x.slice_rows(context_.sequences.rows(index)),
            copy.matrix().slice_rows(copied_rows(index)));
  }
  return copy;
}

Tensor TreeConvolution::with_ancestors(ConstMatrix x) const {
  Tensor copy = spread(x);
  for (const Lent& lent : lent_) {
    std::copy_n(source_of(lent, x, &PrefixRows::values).data, x.cols, copy.matrix().row(lent.row));
  }
  return copy;
}

void TreeConvolution::collect(ConstMatrix copy, Matrix x) const {
  for (size_t index = 0; index < context_.sequences.count(); ++index) {
    copy_to(context_.threads(), copy.slice_rows(copied_rows(index)), x.slice_rows(context_.sequences.rows(index)));
  }
}

void TreeConvolution::forward(ConstMatrix x, Matrix y) const {
  PrefixRows::keep(context_, owner_, [&] {
    Tensor tails = context_.workspace().floats(context_.sequences.count() * reach(), x.cols);
    for_each_tail(
        [&](Range rows, Range kept) { copy_to(Threads(), x.slice_rows(rows), tails.matrix().slice_rows(kept)); });
    return tails;
  });
  const Tensor copy = with_ancestors(x);
  Tensor convolved(copy.shape(), context_.workspace().pool);
  convolve(context_.threads(), {offsets_}, taps_, copy.matrix(), convolved.matrix());
  collect(convolved.matrix(), y);
}

void TreeConvolution::backward(ConstMatrix grad_y, Matrix x, Matrix grad_taps) const {
  Tensor copy = with_ancestors(x);
  convolve_backward(context_.threads(), {offsets_}, taps_, spread(grad_y).matrix(), copy.matrix(), grad_taps);
  collect(copy.matrix(), x);
  for (const Lent& lent : lent_) {
    add_to(Threads(), copy.matrix().slice_rows({lent.row, lent.row + 1}), source_of(lent, x, &PrefixRows::gradient));
  }
  const PrefixRows own = PrefixRows::take(context_, owner_);
  if (own.gradient.empty()) return;
  for_each_tail(
      [&](Range rows, Range kept) { add_to(Threads(), own.gradient.matrix().slice_rows(kept), x.slice_rows(rows)); });
}

}  // namespace stagecoach
