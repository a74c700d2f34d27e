#pragma once

#include <algorithm>
#include <span>

#include "kernels/dropout.h"
#include "kernels/engine.h"
#include "tensor/matrix.h"

// The tasks of one head of one sequence. Every matrix has head_dim columns.

namespace stagecoach {

/// A task has at most so many queries, and in the backward so many keys.
inline constexpr size_t kAttentionChunk = 384;

/// The shortest range that holds all of `ranges` that are not empty.
inline Range hull_of(std::span<const Range> ranges) {
  Range hull;
  for (const Range range : ranges) {
    if (range.size() == 0) continue;
    hull = hull.size() == 0 ? range : Range{std::min(hull.begin, range.begin), std::max(hull.end, range.end)};
  }
  return hull;
}

struct HeadInputs {
  ConstMatrix queries;
  ConstMatrix keys;
  ConstMatrix values;
  float scale = 1;
  Dropout dropout;
  Engine engine = Engine::kFloats;
  size_t window = SIZE_MAX;
  float soft_cap = 0;
  bool bidirectional = false;

  /// For each query, the keys that it sees, which may be none. Without it, the queries are those of the last keys, and
  /// each sees the `window` keys that end with its own, and if `bidirectional` those that start with it.
  std::span<const Range> visible{};

  Range seen_by(size_t query) const {
    if (!visible.empty()) return visible[query];
    const size_t end = keys.rows - queries.rows + query + 1;
    return {end - std::min(end, window), bidirectional ? end + std::min(keys.rows - end, window - 1) : end};
  }
  /// From the first key that any of them sees to the last.
  Range seen_by(Range some) const {
    return visible.empty() ? Range{seen_by(some.begin).begin, seen_by(some.end - 1).end}
                           : hull_of(visible.subspan(some.begin, some.size()));
  }
};

/// The forward's results, and the gradient that came back for them.
struct HeadResults {
  ConstMatrix attended;
  const float* log_sums;
  ConstMatrix grad_attended;
};

struct HeadGradients {
  Matrix queries;
  Matrix keys;
  Matrix values;
};

size_t head_forward_floats(size_t keys, size_t head_dim);
size_t head_backward_floats(size_t keys, size_t head_dim);

/// Writes the rows `queries` of `attended` and `log_sums`. Those of a query that sees nothing are of no use.
void head_forward(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scratch);

/// The same in float32 for any engine, reading keys and values once for each query, where they lie.
void head_forward_in_place(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scratch);

/// Joins each query's result over the keys of `inputs` to its result over other keys so far, which starts as zeros
/// with a log-sum of minus infinity.
void head_merge(const HeadInputs& inputs, ConstMatrix part, const float* part_log_sums, Matrix attended,
                float* log_sums);

/// The gradients through one chunk of queries and one of keys. A chunk's pair with itself starts both chunks' sums,
/// and other pairs add to them. With `visible`, every pair adds.
void head_backward(const HeadInputs& inputs, const HeadResults& results, Range queries, Range keys, HeadGradients sums,
                   float* scratch);

}  // namespace stagecoach
