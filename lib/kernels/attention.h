#pragma once

#include "kernels/dropout.h"
#include "kernels/engine.h"
#include "tensor/sequences.h"
#include "tensor/workspace.h"

// Attention, a tile at a time. What is masked is skipped, and the scores are never stored.
//
//   qkv:      [tokens, (heads + 2 kv_heads) * head_dim], the queries, keys and values side by side
//   attended: [tokens, heads * head_dim]
//   log_sums: [heads, tokens], the logarithm of each softmax's denominator

namespace stagecoach {

struct AttentionShape {
  size_t heads = 0;
  /// Each serves heads / kv_heads neighbouring query heads.
  size_t kv_heads = 0;
  size_t head_dim = 0;
  /// The scores' factor.
  float scale = 1;
  /// Of its products. The softmax is always float32.
  Engine engine = Engine::kFloats;
  /// A query sees so many positions, its own included.
  size_t window = SIZE_MAX;
  /// Unless this is 0, a score s becomes soft_cap * tanh(s / soft_cap).
  float soft_cap = 0;
  /// A query also sees the positions after its own, as far as the window lets it see those before.
  bool bidirectional = false;

  size_t query_width() const { return heads * head_dim; }
  size_t kv_width() const { return kv_heads * head_dim; }
  size_t qkv_width() const { return query_width() + 2 * kv_width(); }
};

/// `histories`, if given, has for each sequence the keys and values that it may see, [positions, 2 kv_heads *
/// head_dim]. Its queries are then those of the last rows.
void attention_forward(const Workspace& workspace, const AttentionShape& shape, Sequences sequences, Dropout dropout,
                       ConstMatrix qkv, Matrix attended, Matrix log_sums, std::span<const ConstMatrix> histories = {});

/// Replaces `qkv` by its gradient.
void attention_backward(const Workspace& workspace, const AttentionShape& shape, Sequences sequences, Dropout dropout,
                        Matrix qkv, ConstMatrix attended, ConstMatrix log_sums, ConstMatrix grad_attended);

/// The most that either takes from the pool.
size_t attention_scratch_bytes(const AttentionShape& shape, size_t tokens, size_t longest, size_t threads);

}  // namespace stagecoach
