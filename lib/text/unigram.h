#pragma once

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
  std::vector<double> scores_;
  const Vocabulary& vocabulary_;
  Token unknown_;
  double unknown_score_;
  size_t longest_piece_ = 0;
};

}  // namespace stagecoach
