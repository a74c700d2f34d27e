#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "text/string_list.h"
#include "text/vocabulary.h"

namespace stagecoach {

/// The "model" of a `tokenizer.json`, in that file's spelling.
struct BpeSpec {
  StringList texts;
  std::vector<Token> ids;  ///< of `texts`
  StringList merges;       ///< left, right, left, right...: the earliest pair merges first
  std::string unknown;     ///< the token for a byte that has none; if empty, such a byte is dropped
  bool ignore_merges = false;
  /// Under `kPlain`, merging starts from characters, and the next two say what becomes of one that has no token.
  Spelling spelling = Spelling::kByteLevel;
  bool byte_fallback = false;
  bool fuse_unknown = false;
};

/// What SentencePiece writes for a space.
inline constexpr std::string_view kMetaspace = "\u2581";

/// Byte-pair encoding of single words, in time linear in their length.
class Bpe {
 public:
  /// A token being built, with the rank of its merge with the next.
  struct Symbol {
    Token id;
    std::uint32_t bytes;
    std::uint32_t rank;
  };

  /// A merge of tokens that the vocabulary lacks is an `InputError` that starts with `where`.
  Bpe(const BpeSpec& spec, std::string_view where);

  const Vocabulary& vocabulary() const { return vocabulary_; }

  /// Appends the tokens of `word` to `ids`. `scratch` saves an allocation for each word.
  void encode(std::string_view word, std::vector<Token>& ids, std::vector<Symbol>& scratch) const;

 private:
  static constexpr std::uint32_t kNoRank = std::numeric_limits<std::uint32_t>::max();
  static constexpr Token kDropped = -1;

  struct Merge {
    Token left = 0;
    Token right = 0;
    std::uint32_t rank = kNoRank;
  };

  Token id_of_byte(char byte) const { return byte_ids_[static_cast<unsigned char>(byte)]; }
  void find_fallbacks(const BpeSpec& spec, std::string_view where);
  void add_characters(std::string_view text, std::vector<Symbol>& symbols) const;
  void encode_word(std::string_view word, std::vector<Token>& ids, std::vector<Symbol>& scratch) const;
  /// Where the pair is in `merges_`, or else the free slot where it would go.
  size_t slot_of(Token left, Token right) const;
  /// Appends the tokens of `text` to `symbols`. Quadratic in its length.
  void merge(std::string_view text, std::vector<Symbol>& symbols) const;
  void merge_in_steps(std::string_view word, std::vector<Symbol>& symbols) const;

  Vocabulary vocabulary_;
  bool plain_;
  /// Under `kPlain`, those that stand for a byte of a character without a token.
  std::array<Token, 256> byte_ids_{};
  Token unknown_ = kDropped;
  bool fuse_unknown_;
  /// The last bytes of the tokens that merge with one that starts a word. After any other, no merge crosses a space.
  std::array<bool, 256> joins_next_word_{};
  std::vector<Merge> merges_;   ///< a hash table, with linear probing
  std::vector<Token> results_;  ///< by rank
  std::vector<bool> whole_;     ///< by id: whether a word of just this token's bytes encodes to it
};

}  // namespace stagecoach
