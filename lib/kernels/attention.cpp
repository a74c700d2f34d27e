#include "kernels/attention.h"

#include <array>

#include "kernels/attention_head.h"
#include "kernels/convert.h"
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
    return {in(qkv, head),
            kv.slice_cols(cols(kv_head())),
            kv.slice_cols(cols(shape.kv_heads + kv_head())),
            shape.scale,
            dropout.with(sequence).with(head),
            shape.engine,
            shape.window,
            shape.soft_cap,
            shape.bidirectional};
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

Range chunk_of(size_t index, size_t length) { return run_from(index * kAttentionChunk, kAttentionChunk, length); }

/// The most keys that a chunk of queries sees.
size_t most_seen(const AttentionShape& shape, size_t longest) {
  return std::min(longest, (shape.bidirectional ? 2 : 1) * std::min(longest, shape.window) + kAttentionChunk);
}

/// Three matrices of a head's size, which it sums its gradients in.
size_t sums_floats(size_t length, size_t head_dim) { return round_up(3 * length * head_dim, 16); }

/// The backward of all heads. Each element's sum has one order whether a thread takes whole heads or pairs of chunks:
/// by the distance between the chunk of queries and the chunk of keys, and at one distance with the earlier keys first.
struct Backward {
  const AttentionShape& shape;
  Sequences sequences;
  Dropout dropout;
  Matrix qkv;
  ConstMatrix attended;
  ConstMatrix log_sums;
  ConstMatrix grad_attended;
  Matrix grad_kv;

  static HeadGradients sums_in(float* memory, const HeadPlace& place) {
    const Matrix all{memory, 3 * place.rows.size(), place.shape.head_dim};
    const auto third = [&](size_t index) { return all.slice_rows(share(all.rows, 3, index)); };
    return {third(0), third(1), third(2)};
  }

  /// How many ways two chunks that are so far apart see each other.
  size_t ways(size_t distance) const { return shape.bidirectional && distance > 0 ? 2 : 1; }

  /// The earlier chunk has the keys if `way` is 0, and otherwise the queries.
  void add_pair(size_t task, size_t earlier, size_t distance, size_t way, float* sums, float* scratch) const {
    const HeadPlace place(shape, sequences, task);
    const size_t length = place.rows.size();
    if ((earlier + distance) * kAttentionChunk >= length) return;
    if (distance > 0 && (distance - 1) * kAttentionChunk + 1 >= shape.window) return;
    const HeadResults results{place.in(attended, place.head), log_sums.row(place.head) + place.rows.begin,
                              place.in(grad_attended, place.head)};
    const std::array chunks{chunk_of(earlier, length), chunk_of(earlier + distance, length)};
    head_backward(place.inputs(qkv, {}, dropout), results, chunks[1 - way], chunks[way], sums_in(sums, place), scratch);
  }

  void write(size_t task, float* memory) const {
    const HeadPlace place(shape, sequences, task);
    const HeadGradients sums = sums_in(memory, place);
    widen(sums.queries, place.in(qkv, place.head));
    widen(sums.keys, place.in(grad_kv, place.head));
    widen(sums.values, place.in(grad_kv, shape.heads + place.head));
  }
};

}  // namespace

void attention_forward(const Workspace& workspace, const AttentionShape& shape, Sequences sequences, Dropout dropout,
                       ConstMatrix qkv, Matrix attended, Matrix log_sums, std::span<const ConstMatrix> histories) {
  // For so few queries, packing the history would cost more than it saves.
  constexpr size_t kFewQueries = 4;
  size_t longest = sequences.longest();
  for (const ConstMatrix& history : histories) longest = std::max(longest, history.rows);
  Tensor scratch =
      workspace.floats(workspace.threads.count(), head_forward_floats(most_seen(shape, longest), shape.head_dim));
  const size_t heads = sequences.count() * shape.heads;
  const size_t chunks = ceil_div(sequences.longest(), kAttentionChunk);
  workspace.threads.for_each(heads * chunks, [&](size_t task, size_t thread) {
    const HeadPlace place(shape, sequences, task % heads);
    // The last chunks see the most keys, so they start first.
    const size_t chunk = chunks - 1 - task / heads;
    if (chunk * kAttentionChunk >= place.rows.size()) return;
    const ConstMatrix history = histories.empty() ? ConstMatrix{} : histories[place.sequence - sequences.first];
    const auto attend = !history.empty() && place.rows.size() <= kFewQueries ? head_forward_in_place : head_forward;
    attend(place.inputs(qkv, history, dropout), chunk_of(chunk, place.rows.size()), place.in(attended, place.head),
           log_sums.row(place.head) + place.rows.begin, scratch.matrix().row(thread));
  });
}

void attention_backward(const Workspace& workspace, const AttentionShape& shape, Sequences sequences, Dropout dropout,
                        Matrix qkv, ConstMatrix attended, ConstMatrix log_sums, ConstMatrix grad_attended) {
  const Threads& threads = workspace.threads;
  const size_t longest = sequences.longest();
  const size_t heads = sequences.count() * shape.heads;
  const size_t chunks = ceil_div(longest, kAttentionChunk);
  Tensor scratch = workspace.floats(threads.count(), head_backward_floats(longest, shape.head_dim));
  Tensor sums = workspace.floats(std::min(threads.count(), heads), sums_floats(longest, shape.head_dim));
  Tensor unshared = workspace.floats(qkv.rows, unshared_width(shape));
  const Matrix kv = qkv.slice_cols({shape.query_width(), shape.qkv_width()});
  const Backward all{shape,    sequences, dropout,       qkv,
                     attended, log_sums,  grad_attended, unshared.empty() ? kv : unshared.matrix()};
  if (heads >= threads.count()) {
    threads.for_each(heads, [&](size_t head, size_t thread) {
      for (size_t distance = 0; distance < chunks; ++distance) {
        for (size_t way = 0; way < all.ways(distance); ++way) {
          for (size_t chunk = 0; chunk + distance < chunks; ++chunk) {
            all.add_pair(head, chunk, distance, way, sums.matrix().row(thread), scratch.matrix().row(thread));
          }
        }
      }
      all.write(head, sums.matrix().row(thread));
    });
  } else {
    // Pairs at one distance, and of one way, share no chunk of queries and no chunk of keys.
    for (size_t distance = 0; distance < chunks; ++distance) {
      for (size_t way = 0; way < all.ways(distance); ++way) {
        threads.for_each(heads * (chunks - distance), [&](size_t task, size_t thread) {
          all.add_pair(task % heads, task / heads, distance, way, sums.matrix().row(task % heads),
                       scratch.matrix().row(thread));
        });
      }
    }
    threads.for_each(heads, [&](size_t head, size_t) { all.write(head, sums.matrix().row(head)); });
  }
  if (!unshared.empty()) sum_groups(threads, shape, all.grad_kv, kv);
}

size_t attention_scratch_bytes(const AttentionShape& shape, size_t tokens, size_t longest, size_t threads) {
  const size_t backward = head_backward_floats(longest, shape.head_dim) + sums_floats(longest, shape.head_dim);
  return std::max(float_bytes(threads, head_forward_floats(most_seen(shape, longest), shape.head_dim)),
                  float_bytes(threads, backward) + float_bytes(tokens, unshared_width(shape)));
}

}  // namespace stagecoach
