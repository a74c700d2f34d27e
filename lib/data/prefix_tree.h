#pragma once

#include "data/batch.h"
#include "data/sharing.h"

namespace stagecoach {

/// How many tokens both start with.
inline size_t common_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

/// Sets the batch's `trees`. What several microbatches of a replica start with goes to prefix microbatches, as do
/// the first `certain_prefix` tokens. Returns false if the limits on those made it repeat some tokens.
bool grow_trees(Batch& batch, const Sharing& sharing, size_t certain_prefix = 0);

}  // namespace stagecoach
