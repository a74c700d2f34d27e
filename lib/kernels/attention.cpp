#include "kernels/attention.h"

#include "kernels/attention_head.h"
#include "kernels/rows.h"

namespace stagecoach {
namespace {

/// Where one head of one sequence lies.
struct HeadPlace {
  const AttentionShape& shape;
  size_t sequence;
  size_t head;
  Range rows;

  HeadPlace(const AttentionShape& shape, Sequences sequences, size_t task)
      : shape(shape),
        sequence(sequences.first + task / shape.heads),
        head(task % shape.heads),
        rows(sequences.rows(task / shape.heads)) {}

  size_t kv_head() const { return head / (shape.heads / shape.kv_heads); }
  Range cols(size_t index) const { return {index * shape.head_dim, (index + 1) * shape.head_dim}; }
  /// This sequence's rows of the `index`th head of `all`.
  template <typename View>
  View in(View all, size_t index) const {
    return all.slice_rows(rows).slice_cols(cols(index));
  }

  HeadInputs inputs(ConstMatrix qkv, ConstMatrix history, Dropout dropout) const {
    const ConstMatrix kv =
        history.empty() ? qkv.slice_rows(rows).slice_cols({shape.query_width(), shape.qkv_width()}) : history;
    return {in(qkv, head), kv.slice_cols(cols(kv_head())), kv.slice_cols(cols(shape.kv_heads + kv_head())), shape.scale,
            dropout.with(sequence).with(head)};
  }
};

/// Query heads that share keys and values each write their own gradients of them, to be summed afterwards.
size_t unshared_width(const AttentionShape& shape) {
  return shape.heads == shape.kv_heads ? 0 : 2 * shape.query_width();
}

void sum_groups(const Threads& threads, const AttentionShape& shape, ConstMatrix unshared, Matrix kv) {
  const size_t group = shape.heads / shape.kv_heads;
  const size_t dim = shape.head_dim;
  threads.for_ranges(kv.rows, 4, [&](Range rows) {
    for (size_t head = 0; head < 2 * shape.heads; ++head) {
      const ConstMatrix part = unshared.slice_rows(rows).slice_cols({head * dim, (head + 1) * dim});
      const Matrix sum = kv.slice_rows(rows).slice_cols({head / group * dim, (head / group + 1) * dim});
      if (head % group == 0) {
        copy_to(Threads(), part, sum);
      } else {
        add_to(Threads(), part, sum);
      }
    }
  });
}

}  // namespace

void attention_forward(const Workspace& workspace, const AttentionShape& shape, Sequences sequences, Dropout dropout,
                       ConstMatrix qkv, Matrix attended, Matrix log_sums, ConstMatrix history) {
  const size_t longest = std::max(sequences.longest(), history.rows);
  Tensor scratch = workspace.floats(workspace.threads.count(), head_scratch_floats(longest, shape.head_dim));
  workspace.threads.for_each(sequences.count() * shape.heads, [&](size_t task, size_t thread) {
    const HeadPlace place(shape, sequences, task);
    head_forward(place.inputs(qkv, history, dropout), place.in(attended, place.head),
                 log_sums.row(place.head) + place.rows.begin, scratch.matrix().row(thread));
  });
}

void attention_backward(const Workspace& workspace, const AttentionShape& shape, Sequences sequences, Dropout dropout,
                        Matrix qkv, ConstMatrix attended, ConstMatrix log_sums, ConstMatrix grad_attended) {
  Tensor scratch =
      workspace.floats(workspace.threads.count(), head_scratch_floats(sequences.longest(), shape.head_dim));
  Tensor unshared = workspace.floats(qkv.rows, unshared_width(shape));
  const Matrix kv = qkv.slice_cols({shape.query_width(), shape.qkv_width()});
  const Matrix grad_kv = unshared.empty() ? kv : unshared.matrix();
  workspace.threads.for_each(sequences.count() * shape.heads, [&](size_t task, size_t thread) {
    const HeadPlace place(shape, sequences, task);
    const size_t head = place.head;
    head_backward(place.inputs(qkv, {}, dropout), place.in(attended, head), log_sums.row(head) + place.rows.begin,
                  place.in(grad_attended, head),
                  {place.in(qkv, head), place.in(grad_kv, head), place.in(grad_kv, shape.heads + head)},
                  scratch.matrix().row(thread));
  });
  if (!unshared.empty()) sum_groups(workspace.threads, shape, grad_kv, kv);
}

size_t attention_scratch_bytes(const AttentionShape& shape, size_t tokens, size_t longest, size_t threads) {
  return float_bytes(threads, head_scratch_floats(longest, shape.head_dim)) +
         float_bytes(tokens, unshared_width(shape));
}

}  // namespace stagecoach
