#pragma once

#include <algorithm>

#include "base/numbers.h"

namespace stagecoach {

/// How a batch becomes trees. With the batch, these decide the trees, and so the bits of the result.
struct Sharing {
  /// Each gets a tree of its own microbatches.
  size_t replicas = 1;
  /// Sequences that are longer share only with each other, since the model gives their positions other angles.
  size_t long_after = SIZE_MAX;
  /// A router counts the tokens after a sequence's last target too.
  bool keeps_every_token = false;
  /// The loss depends on which samples form a microbatch, so they are dealt as without sharing.
  bool keeps_microbatches = false;
  /// A recurrent layer keeps a state for each prefix span, which is as large as the activations of dozens of tokens.
  bool keeps_states = false;
  /// What all the data's sequences start with, before any target.
  size_t common_tokens = 0;
  /// The most that a tree's prefix microbatches hold together. Past that, microbatches repeat the deepest shared
  /// tokens.
  size_t most_prefix_tokens = SIZE_MAX;
  size_t most_prefix_spans = SIZE_MAX;

  /// A prefix microbatch reads all the weights once more, which takes about as long as so many tokens.
  static constexpr size_t kLeastSaving = 32;
  /// With `keeps_states`, a batch whose prefixes would have more spans gets only its `certain_prefix`.
  static constexpr size_t kMostStates = 16;

  /// The tokens that go to the prefix microbatches in every batch, even in a short one at the end of an epoch.
  size_t certain_prefix(size_t batch_size, size_t microbatch_size) const {
    return common_tokens >= kLeastSaving && ceil_div(batch_size, microbatch_size) > replicas ? common_tokens : 0;
  }
};

/// A long prefix is cut into several microbatches, so that the stages of a pipeline can work on it at once.
inline constexpr size_t kPrefixPieceTokens = 256;
inline constexpr size_t kMostPrefixPieces = 8;

constexpr size_t prefix_pieces(size_t tokens) {
  return std::min(ceil_div(tokens, kPrefixPieceTokens), kMostPrefixPieces);
}

/// Of any prefix with at most so many tokens.
constexpr size_t longest_prefix_piece(size_t tokens) {
  return std::max(std::min(tokens, kPrefixPieceTokens), ceil_div(tokens, kMostPrefixPieces));
}

}  // namespace stagecoach
