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

#include <span>

#include "tensor/sequences.h"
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
};

/// `states`, if given, has each sequence's [value_heads * key_dim, value_dim], which are carried on.
void delta_rule_forward(const Workspace& workspace, const DeltaShape& shape, Sequences sequences, ConstMatrix qkv,
                        ConstMatrix rates, Matrix output, std::span<const Matrix> states = {});

/// Replaces `qkv` and `rates` by their gradients.
void delta_rule_backward(const Workspace& workspace, const DeltaShape& shape, Sequences sequences, Matrix qkv,
                         Matrix rates, ConstMatrix grad_output);

/// What each takes from the pool. The forward's is that for a length of 0.
size_t delta_rule_scratch_bytes(const DeltaShape& shape, size_t longest, size_t threads);

}  // namespace stagecoach
