#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "base/error.h"

namespace stagecoach {
namespace {

const utf8proc_uint8_t* utf8_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool in_categories(Character character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(character.code);
  return first <= category && category <= last;
}

std::string map_characters(std::string_view text, utf8proc_int32_t (*map)(utf8proc_int32_t)) {
  std::string mapped;
  while (!text.empty()) {
    const Character character = first_character(text);
    mapped += character.valid() ? to_utf8(map(character.code)) : std::string(1, text[0]);
    text.remove_prefix(character.bytes);
  }
  return mapped;
}

void require_short_runs_of_marks(std::string_view text) {
  for (size_t marks = 0; !text.empty();) {
    const Character character = first_character(text);
    marks = kind_of(character) == CharacterKind::kMark ? marks + 1 : 0;
    if (marks > kMostMarksInARow) {
      throw InputError("the text has more than the limit of {} combining marks in a row.", kMostMarksInARow);
    }
    text.remove_prefix(character.bytes);
  }
}

std::string in_form(std::string_view text, utf8proc_option_t form) {
  require_short_runs_of_marks(text);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t bytes = utf8proc_map(utf8_of(text), static_cast<utf8proc_ssize_t>(text.size()), &result,
                                              static_cast<utf8proc_option_t>(UTF8PROC_STABLE | form));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (bytes < 0) throw Error("cannot normalize text: {}", utf8proc_errmsg(bytes));
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(bytes)};
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t bytes = utf8proc_iterate(utf8_of(text), static_cast<utf8proc_ssize_t>(text.size()), &code);
  return bytes > 0 ? Character{code, static_cast<size_t>(bytes)} : Character{};
}

Character last_character(std::string_view text) {
  if (text.empty()) return {};
  const std::string_view tail = text.substr(character_start(text, text.size() - 1));
  const Character character = first_character(tail);
  return character.bytes == tail.size() ? character : Character{};
}

size_t character_start(std::string_view text, size_t offset) {
  while (offset > 0 && offset < text.size() && (text[offset] & 0xc0) == 0x80) --offset;
  return offset;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const Character character = (text[0] & 0x80) == 0 ? Character{text[0], 1} : first_character(text);
    if (!character.valid()) return false;
    text.remove_prefix(character.bytes);
  }
  return true;
}

CharacterKind kind_of(Character character) {
  if (in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO)) return CharacterKind::kLetter;
  if (in_categories(character, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME)) return CharacterKind::kMark;
  if (in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO)) return CharacterKind::kNumber;
  return CharacterKind::kOther;
}

bool is_space(Character character) {
  return ('\t' <= character.code && character.code <= '\r') || character.code == 0x85 ||
         in_categories(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_word(Character character) {
  const bool joiner = character.code == 0x200c || character.code == 0x200d;
  return joiner || in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         utf8proc_category(character.code) == UTF8PROC_CATEGORY_PC;
}

bool is_invisible(Character character) { return in_categories(character, UTF8PROC_CATEGORY_ZL, UTF8PROC_CATEGORY_CF); }

bool is_control(Character character) { return in_categories(character, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO); }

bool is_accent(Character character) { return utf8proc_category(character.code) == UTF8PROC_CATEGORY_MN; }

void for_each_grapheme(std::string_view text, FunctionRef<void(std::string_view)> visit) {
  utf8proc_int32_t state = 0;
  size_t start = 0;
  Character last = first_character(text);
  for (size_t at = last.bytes; at < text.size(); at += last.bytes) {
    const Character next = first_character(text.substr(at));
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) {
      visit(text.substr(start, at - start));
      start = at;
    }
    last = next;
  }
  if (!text.empty()) visit(text.substr(start));
}

std::string to_utf8(std::int32_t code) {
  if (!utf8proc_codepoint_valid(code)) throw InputError("U+{:04X} is not a character.", code);
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

std::string to_upper(std::string_view text) { return map_characters(text, utf8proc_toupper); }
std::string to_lower(std::string_view text) { return map_characters(text, utf8proc_tolower); }

std::string_view strip_start(std::string_view text, bool (*strips)(Character)) {
  while (!text.empty() && strips(first_character(text))) text.remove_prefix(first_character(text).bytes);
  return text;
}

std::string_view strip_end(std::string_view text, bool (*strips)(Character)) {
  while (!text.empty() && strips(last_character(text))) text.remove_suffix(last_character(text).bytes);
  return text;
}

std::string to_nfc(std::string_view text) {
  // Nothing below U+0300, whose first byte is 0xCC, ever changes.
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0xcc; })) return std::string(text);
  return in_form(text, UTF8PROC_COMPOSE);
}

std::string to_nfd(std::string_view text) { return in_form(text, UTF8PROC_DECOMPOSE); }

std::string to_nfkc(std::string_view text) {
  return in_form(text, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_COMPAT));
}

}  // namespace stagecoach
