#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/numbers.h"

namespace stagecoach {

/// A code point and its length in UTF-8. A byte that starts no character has a negative code and length 1.
struct Character {
  std::int32_t code = -1;
  size_t bytes = 1;

  bool valid() const { return code >= 0; }
};

/// Both give an invalid character for empty text.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

/// The start of the character that holds byte `offset`.
size_t character_start(std::string_view text, size_t offset);
bool is_utf8(std::string_view text);

enum class CharacterKind { kLetter, kMark, kNumber, kOther };
CharacterKind kind_of(Character character);

/// Unicode's White_Space.
bool is_space(Character character);
/// What `\w` matches.
bool is_word(Character character);
/// Control and format characters, and line and paragraph separators.
bool is_invisible(Character character);
/// Control, format and private-use characters.
bool is_control(Character character);
/// A combining mark that takes no space.
bool is_accent(Character character);

/// Visits each extended grapheme cluster of valid UTF-8.
void for_each_grapheme(std::string_view text, FunctionRef<void(std::string_view)> visit);

/// White space to Python, which counts the four ASCII separators too.
inline bool is_python_space(Character character) {
  return is_space(character) || (0x1c <= character.code && character.code <= 0x1f);
}

std::string to_utf8(std::int32_t code);
/// Each character's simple mapping.
std::string to_upper(std::string_view text);
std::string to_lower(std::string_view text);

std::string_view strip_start(std::string_view text, bool (*strips)(Character));
std::string_view strip_end(std::string_view text, bool (*strips)(Character));

inline std::string_view strip_spaces(std::string_view text) {
  return strip_end(strip_start(text, is_python_space), is_python_space);
}

/// Putting a run of combining marks in order takes quadratic time.
inline constexpr size_t kMostMarksInARow = 1024;

/// Normalization forms C and D of valid UTF-8. More than `kMostMarksInARow` is an `InputError`.
std::string to_nfc(std::string_view text);
std::string to_nfd(std::string_view text);
/// Form KC, which also makes full-width letters plain.
std::string to_nfkc(std::string_view text);

}  // namespace stagecoach
