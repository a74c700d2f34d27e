#pragma once

#include <span>
#include <vector>

#include "model/model.h"
#include "model/token_rows.h"

namespace stagecoach {

/// A sequence that is being continued: its tokens, and what the layers remember of them. A copy goes on independently.
class Continuation {
 public:
  void append(std::span<const Token> tokens) { tokens_.insert(tokens_.end(), tokens.begin(), tokens.end()); }
  size_t length() const { return tokens_.size(); }
  size_t memory_bytes() const { return cache_.memory_bytes(); }

 private:
  friend class Generator;

  std::vector<Token> tokens_;
  /// How many of them the cache knows.
  size_t fed_ = 0;
  LayerState cache_;
};

/// Continues sequences on a model whose layers are all here. They may grow to the model options' positions.
class Generator {
 public:
  /// What is appended at once is fed `piece` tokens at a time. The cuts can change the rounding.
  Generator(const Model& model, Workspace workspace, size_t piece = 512);

  /// For each sequence, which must have been appended to, the logits of its next token: [sequences, vocabulary]. A row
  /// does not depend on the other sequences.
  Tensor next_logits(std::span<Continuation* const> sequences);

  /// For sequences whose fed tokens were cut into pieces alike: computes the whole pieces that several of them start
  /// with only once. Every result is the same to the bit as without it.
  void feed_shared_starts(std::vector<Continuation*> sequences);

 private:
  /// A sequence that is to copy another's cache, once that has been fed `length` tokens.
  struct Follower {
    Continuation* sequence;
    const Continuation* leader;
    size_t length;
  };

  std::vector<Follower> find_followers(std::vector<Continuation*> sequences) const;
  /// Forgets what no longer holds for a sequence of its length. Throws if that is too long, or has nothing new.
  void prepare(Continuation& sequence) const;
  /// Feeds each a piece of what it has left, and writes the last hidden row of those that are then done, unless
  /// `last_rows` is empty.
  void feed_pieces(std::span<Continuation* const> sequences, Matrix last_rows);

  const Model& model_;
  size_t piece_;
  TokenRows token_rows_;
  StepContext step_;
};

}  // namespace stagecoach
