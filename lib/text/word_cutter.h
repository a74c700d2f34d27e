#pragma once

#include <optional>
#include <variant>

#include "text/bpe.h"
#include "text/unigram.h"
#include "text/word_piece.h"

namespace stagecoach {

struct TokenizerSpec;

/// A tokenizer's "model", which cuts words into tokens: BPE, WordPiece or Unigram.
class WordCutter {
 public:
  /// A vocabulary that lacks a token that the model needs is an `InputError` that starts with `where`.
  WordCutter(const TokenizerSpec& spec, std::string_view where);
  WordCutter(const WordCutter&) = delete;
  WordCutter& operator=(const WordCutter&) = delete;

  const Vocabulary& vocabulary() const;
  /// Appends the tokens of `word` to `ids`. `scratch` saves BPE an allocation for each word.
  void encode(std::string_view word, std::vector<Token>& ids, std::vector<Bpe::Symbol>& scratch) const;
  /// The bytes of text that a token stands for.
  std::string decode(Token id) const;

 private:
  /// BPE has its own.
  std::optional<Vocabulary> vocabulary_;
  std::variant<std::monostate, Bpe, WordPiece, Unigram> model_;
  bool plain_;
  bool byte_fallback_;
};

}  // namespace stagecoach
