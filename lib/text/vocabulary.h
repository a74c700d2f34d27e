#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/string_list.h"

namespace stagecoach {

inline constexpr size_t kMostTokenizerIds = size_t{1} << 24;

/// The bytes that a token of `tokenizer.json` stands for: the file spells each byte as one printable
/// character, such as "Ġ" for a space. Text with any other character stands for itself.
std::string bytes_of_token(std::string_view spelling);

/// How a tokenizer's file spells its tokens: a character for each byte, or as the text itself, like SentencePiece.
enum class Spelling { kByteLevel, kPlain };

/// The bytes of each id, and the id of each run of bytes.
class Vocabulary {
 public:
  /// `spellings[i]`, as `tokenizer.json` has it, is the token `ids[i]`.
  Vocabulary(const StringList& spellings, std::span<const Token> ids, Spelling spelling = Spelling::kByteLevel);

  /// One more than the highest id.
  size_t size() const { return bytes_.size(); }
  /// Empty for an id that is not used.
  std::string_view bytes(Token id) const;
  std::optional<Token> find(std::string_view bytes) const;

 private:
  /// Where `bytes` is in `slots_`, or else the free slot where it would go.
  size_t slot_of(std::string_view bytes) const;

  StringList bytes_;
  std::vector<Token> slots_;  ///< a hash table of ids, with linear probing
};

}  // namespace stagecoach
