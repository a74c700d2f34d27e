#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stagecoach {

/// SentencePiece's precompiled normalizer: a double-array trie from short runs of text to what replaces them.
class CharacterMap {
 public:
  /// A damaged map is an `InputError`.
  explicit CharacterMap(std::string bytes);
  /// As tokenizer.json has it.
  static CharacterMap from_base64(std::string_view text);

  /// As `tokenizers` applies it: to each short grapheme cluster as a whole, or else to each of its characters.
  std::string apply(std::string_view text) const;
  /// As SentencePiece stores it.
  const std::string& bytes() const { return bytes_; }

 private:
  /// Of the shortest key that `text` starts with.
  std::optional<std::string_view> replacement(std::string_view text) const;

  std::string bytes_;
  std::vector<std::uint32_t> trie_;
  /// Where in `bytes_` the replacements start. Each ends with a zero byte.
  size_t replacements_ = 0;
};

}  // namespace stagecoach
