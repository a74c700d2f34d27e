#include "kernels/tree_attention.h"

#include <limits>

#include "kernels/attention_head.h"
#include "kernels/rows.h"

namespace stagecoach {
namespace {

Range head_cols(const AttentionShape& shape, size_t head) {
  return {head * shape.head_dim, (head + 1) * shape.head_dim};
}

/// A tile's result and its log-sums, which come before the scratch of `head_forward`.
size_t result_floats(size_t head_dim) { return kAttentionChunk * (head_dim + 1); }

size_t tile_forward_floats(size_t head_dim) {
  return result_floats(head_dim) + head_forward_floats(kAttentionChunk, head_dim);
}

/// The microbatches that one sees, end to end: the prefixes before it, its earlier pieces, and itself.
struct SeenRows {
  explicit SeenRows(Sequences spans)
      : tree(*spans.tree),
        prefixes(std::min(spans.microbatch, tree.prefixes)),
        first_piece(tree.first_piece(spans.microbatch)) {}

  /// A microbatch's place among them.
  size_t place_of(size_t microbatch) const {
    return microbatch < prefixes ? microbatch : microbatch - first_piece + prefixes;
  }
  /// Where some of the tree's rows of that microbatch are.
  Range moved(size_t microbatch, Range rows) const {
    const size_t skipped = microbatch < prefixes ? 0 : tree.first_row(first_piece) - tree.first_row(prefixes);
    return {rows.begin - skipped, rows.end - skipped};
  }
  Range rows_of(size_t microbatch) const {
    return moved(microbatch, {tree.first_row(microbatch), tree.first_row(microbatch + 1)});
  }

  const SpanTree& tree;
  size_t prefixes;
  size_t first_piece;
};

/// One head of one tile.
struct TileTask {
  const AttentionTiles::Tile& tile;
  size_t head;
  size_t thread;
  HeadInputs inputs;

  /// Its queries' part of a [tokens, heads * head_dim].
  template <typename View>
  View in(View all) const {
    return all.slice_rows(tile.queries).slice_cols({head * inputs.queries.cols, (head + 1) * inputs.queries.cols});
  }
};

/// Every element gets its terms in the order of the rounds, whatever the threads.
void for_each_tile(const Threads& threads, const TreeAttention& attention, ConstMatrix qkv,
                   FunctionRef<void(const TileTask&)> body) {
  const AttentionShape& shape = attention.shape;
  const SeenRows seen(attention.spans);
  const AttentionTiles tiles(attention.spans, attention.wanted, shape.window, kAttentionChunk);
  for (const std::vector<AttentionTiles::Tile>& round : tiles.rounds()) {
    threads.for_each(round.size() * shape.heads, [&](size_t task, size_t thread) {
      const AttentionTiles::Tile& tile = round[task / shape.heads];
      const size_t head = task % shape.heads;
      const size_t kv_head = head / (shape.heads / shape.kv_heads);
      const size_t base = attention.spans.tree->first_row(tile.microbatch);
      const ConstMatrix all = tile.microbatch == attention.spans.microbatch
                                  ? qkv.slice_cols({shape.query_width(), shape.qkv_width()})
                                  : attention.earlier[seen.place_of(tile.microbatch)].keys_values;
      const ConstMatrix kv = all.slice_rows({tile.keys.begin - base, tile.keys.end - base});
      body({tile,
            head,
            thread,
            {.queries = qkv.slice_rows(tile.queries).slice_cols(head_cols(shape, head)),
             .keys = kv.slice_cols(head_cols(shape, kv_head)),
             .values = kv.slice_cols(head_cols(shape, shape.kv_heads + kv_head)),
             .scale = shape.scale,
             .dropout = {},
             .engine = shape.engine,
             .soft_cap = shape.soft_cap,
             .visible = tile.visible}});
    });
  }
}

void zero_rows(const Threads& threads, Matrix x) {
  threads.for_ranges(x.rows, 4, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) std::fill_n(x.row(row), x.cols, 0.0F);
  });
}

/// `by_head` has each query head's gradients of keys, and then of values.
void add_groups(const Threads& threads, const AttentionShape& shape, ConstMatrix by_head, Matrix kv) {
  threads.for_ranges(kv.rows, 4, [&](Range rows) {
    for (size_t head = 0; head < 2 * shape.heads; ++head) {
      add_to(Threads(), by_head.slice_rows(rows).slice_cols(head_cols(shape, head)),
             kv.slice_rows(rows).slice_cols(head_cols(shape, head / (shape.heads / shape.kv_heads))));
    }
  });
}

}  // namespace

void tree_attention_forward(const Workspace& workspace, const TreeAttention& attention, ConstMatrix qkv,
                            Matrix attended, Matrix log_sums) {
  const size_t dim = attention.shape.head_dim;
  Tensor scratch = workspace.floats(workspace.threads.count(), tile_forward_floats(dim));
  zero_rows(workspace.threads, attended);
  for (size_t head = 0; head < log_sums.rows; ++head) {
    std::fill_n(log_sums.row(head), log_sums.cols, -std::numeric_limits<float>::infinity());
  }
  for_each_tile(workspace.threads, attention, qkv, [&](const TileTask& task) {
    float* memory = scratch.matrix().row(task.thread);
    const Matrix part{memory, task.tile.queries.size(), dim};
    float* part_log_sums = memory + kAttentionChunk * dim;
    head_forward(task.inputs, {0, part.rows}, part, part_log_sums, memory + result_floats(dim));
    head_merge(task.inputs, part, part_log_sums, task.in(attended), log_sums.row(task.head) + task.tile.queries.begin);
  });
}

void tree_attention_backward(const Workspace& workspace, const TreeAttention& attention, Matrix qkv,
                             ConstMatrix attended, ConstMatrix log_sums, ConstMatrix grad_attended) {
  const AttentionShape& shape = attention.shape;
  const Threads& threads = workspace.threads;
  const SeenRows seen(attention.spans);
  const size_t earlier_rows = seen.rows_of(attention.spans.microbatch).begin;
  Tensor scratch = workspace.floats(threads.count(), head_backward_floats(kAttentionChunk, shape.head_dim));
  Tensor grad_queries = workspace.floats(qkv.rows, shape.query_width());
  // The earlier rows, and then its own. Each query head has its own columns, so that heads can run at once.
  Tensor by_head = workspace.floats(earlier_rows + qkv.rows, 2 * shape.query_width());
  for (Tensor* sums : {&grad_queries, &by_head}) fill_zero(threads, sums->bytes());

  for_each_tile(threads, attention, qkv, [&](const TileTask& task) {
    const AttentionTiles::Tile& tile = task.tile;
    const Matrix sums = by_head.matrix().slice_rows(seen.moved(tile.microbatch, tile.keys));
    head_backward(task.inputs,
                  {task.in(attended), log_sums.row(task.head) + tile.queries.begin, task.in(grad_attended)},
                  {0, tile.queries.size()}, {0, tile.keys.size()},
                  {task.in(grad_queries.matrix()), sums.slice_cols(head_cols(shape, task.head)),
                   sums.slice_cols(head_cols(shape, shape.heads + task.head))},
                  scratch.matrix().row(task.thread));
  });

  for (const size_t microbatch : seen.tree.ancestors_of(attention.spans.microbatch)) {
    add_groups(threads, shape, by_head.matrix().slice_rows(seen.rows_of(microbatch)),
               attention.earlier[seen.place_of(microbatch)].gradient);
  }
  const Matrix kv = qkv.slice_cols({shape.query_width(), shape.qkv_width()});
  copy_to(threads, grad_queries.matrix(), qkv.slice_cols({0, shape.query_width()}));
  zero_rows(threads, kv);
  add_groups(threads, shape, by_head.matrix().slice_rows({earlier_rows, by_head.rows()}), kv);
}

size_t tree_attention_scratch_bytes(const AttentionShape& shape, size_t tokens, size_t earlier_tokens, size_t threads) {
  return std::max(float_bytes(threads, tile_forward_floats(shape.head_dim)),
                  float_bytes(threads, head_backward_floats(kAttentionChunk, shape.head_dim)) +
                      float_bytes(3 * tokens + 2 * earlier_tokens, shape.query_width()));
}

}  // namespace stagecoach
