#pragma once

#include "kernels/attention.h"
#include "kernels/attention_tiles.h"

// The attention of attention.h for a microbatch of a `SpanTree`: a query also sees its span's ancestors.

namespace stagecoach {

/// What a microbatch keeps for those that continue it. Each is [tokens, 2 kv_heads * head_dim].
struct PrefixKeys {
  ConstMatrix keys_values;
  Matrix gradient;
};

struct TreeAttention {
  const AttentionShape& shape;
  Sequences spans;
  /// Of each of `SpanTree::ancestors_of` this microbatch.
  std::span<const PrefixKeys> earlier;
  /// The other rows of `attended` are 0.
  Queries wanted = Queries::kAll;
};

void tree_attention_forward(const Workspace& workspace, const TreeAttention& attention, ConstMatrix qkv,
                            Matrix attended, Matrix log_sums);

/// Replaces `qkv` by its gradient, and adds to the earlier microbatches' gradients.
void tree_attention_backward(const Workspace& workspace, const TreeAttention& attention, Matrix qkv,
                             ConstMatrix attended, ConstMatrix log_sums, ConstMatrix grad_attended);

/// The most that either takes from the pool.
size_t tree_attention_scratch_bytes(const AttentionShape& shape, size_t tokens, size_t earlier_tokens, size_t threads);

}  // namespace stagecoach
