// The gated delta rule. Each value head has a state S, [key_dim, value_dim], and for each token in turn:
//
//   S = e^g S;   S += k^T beta (v - k S);   output = q S
//
// where k has been scaled to length 1, and q to 1 / sqrt(key_dim). It is computed a chunk of tokens at a time, in
// float32 products, so time and memory are linear in the length.
//
//   qkv:    [tokens, 2 key_width + value_width]
//   rates:  [tokens, 2 value_heads], each head's beta, and then each head's g
//   output: [tokens, value_width]
#pragma once

#include "base/function_ref.h"
#include "tensor/workspace.h"

namespace stagecoach {

inline constexpr size_t kDeltaChunk = 48;

struct DeltaShape {
  /// Each serves value_heads / key_heads neighbouring value heads.
  size_t key_heads = 0;
  size_t key_dim = 0;
  size_t value_heads = 0;
  size_t value_dim = 0;

  size_t key_width() const { return key_heads * key_dim; }
  size_t value_width() const { return value_heads * value_dim; }
  size_t qkv_width() const { return 2 * key_width() + value_width(); }
  size_t state_rows() const { return value_heads * key_dim; }
};

/// Some adjacent rows that follow each other in a sequence. A state is [value_heads * key_dim, value_dim].
struct DeltaRun {
  Range rows;
  /// The state before them. Empty for zeros.
  ConstMatrix start{};
  /// Unless it is empty: the forward writes the state after them here, which may be `start`. The backward finds that
  /// state's gradient here, and replaces it by the gradient of `start`.
  Matrix end{};
};

/// Runs that do not depend on each other.
struct DeltaRuns {
  size_t count;
  FunctionRef<DeltaRun(size_t index)> at;
};

void delta_rule_forward(const Workspace& workspace, const DeltaShape& shape, DeltaRuns runs, ConstMatrix qkv,
                        ConstMatrix rates, Matrix output);

/// Replaces the runs' rows of `qkv` and `rates` by their gradients.
void delta_rule_backward(const Workspace& workspace, const DeltaShape& shape, DeltaRuns runs, Matrix qkv, Matrix rates,
                         ConstMatrix grad_output);

/// What each takes from the pool. The forward's is that for a length of 0.
size_t delta_rule_scratch_bytes(const DeltaShape& shape, size_t longest, size_t threads);

}  // namespace stagecoach
