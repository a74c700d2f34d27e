#pragma once

#include "text/vocabulary.h"

namespace stagecoach {

struct WordPieceSpec {
  /// What a piece starts with unless it starts its word.
  std::string prefix = "##";
  /// A longer word is unknown.
  size_t most_characters = 100;
};

/// BERT's way to cut a word: the longest piece that it starts with, again and again.
class WordPiece {
 public:
  /// `vocabulary` must outlive it.
  WordPiece(WordPieceSpec spec, const Vocabulary& vocabulary, Token unknown)
      : spec_(std::move(spec)), vocabulary_(vocabulary), unknown_(unknown) {}

  /// Appends the tokens of `word` to `ids`. A word that cannot be cut whole is one unknown token.
  void encode(std::string_view word, std::vector<Token>& ids) const;
  /// With a space before a piece that starts a word.
  std::string decode(Token id) const;

 private:
  WordPieceSpec spec_;
  const Vocabulary& vocabulary_;
  Token unknown_;
};

}  // namespace stagecoach
