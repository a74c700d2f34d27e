#pragma once

#include <atomic>

#include "text/vocabulary.h"

namespace stagecoach {

/// SentencePiece's way to cut a word: into the pieces whose log-probabilities have the greatest sum.
class Unigram {
 public:
  /// `scores` has one for each id of `vocabulary`, which must outlive it.
  Unigram(std::vector<double> scores, const Vocabulary& vocabulary, Token unknown);

  /// Appends the tokens of `word` to `ids`. A run of characters that have no piece is one unknown token.
  void encode(std::string_view word, std::vector<Token>& ids) const;

 private:
  void cut(std::string_view word, std::vector<Token>& ids) const;
  size_t place_of(std::uint64_t hash) const { return (hash >> 32) & (starts_.size() - 1); }

  std::vector<double> scores_;
  const Vocabulary& vocabulary_;
  Token unknown_;
  double unknown_score_;
  size_t longest_piece_ = 0;
  /// A Bloom filter of all that pieces start with, which ends most searches after a few bytes.
  std::vector<bool> starts_;
  /// For each id: whether a word that is this piece has been found to stay whole, as most words do.
  mutable std::vector<std::atomic<bool>> stays_whole_;
};

}  // namespace stagecoach
