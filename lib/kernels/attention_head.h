#pragma once

#include "kernels/dropout.h"
#include "kernels/engine.h"
#include "tensor/matrix.h"

// The tasks of one head of one sequence. Every matrix has head_dim columns.

namespace stagecoach {

/// A task has at most so many queries, and in the backward so many keys.
inline constexpr size_t kAttentionChunk = 384;

struct HeadInputs {
  ConstMatrix queries;
  ConstMatrix keys;
  ConstMatrix values;
  float scale = 1;
  Dropout dropout;
  Engine engine = Engine::kFloats;
  size_t window = SIZE_MAX;
  float soft_cap = 0;

  /// The first key that the query at `position` sees.
  size_t first_key(size_t position) const { return position + 1 - std::min(position + 1, window); }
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

/// Writes the rows `queries` of `attended` and `log_sums`.
void head_forward(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scratch);

/// The same in float32 for any engine, reading keys and values once for each query, where they lie.
void head_forward_in_place(const HeadInputs& inputs, Range queries, Matrix attended, float* log_sums, float* scratch);

/// The gradients through one chunk of queries and one of keys. A chunk's pair with itself starts both chunks' sums,
/// and other pairs add to them.
void head_backward(const HeadInputs& inputs, const HeadResults& results, Range queries, Range keys, HeadGradients sums,
                   float* scratch);

}  // namespace stagecoach
