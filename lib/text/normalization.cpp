#include "text/normalization.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// `rewrite(character, its bytes, result)` appends what becomes of each.
template <typename Rewrite>
std::string rewritten(std::string_view text, const Rewrite& rewrite) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character character = (text[0] & 0x80) == 0 ? Character{text[0], 1} : first_character(text);
    rewrite(character, text.substr(0, character.bytes), result);
    text.remove_prefix(character.bytes);
  }
  return result;
}

void clean_control(Character character, std::string_view bytes, std::string& result) {
  const bool printable = ' ' <= character.code && character.code < 0x7f;
  const bool breaks = bytes == "\t" || bytes == "\n" || bytes == "\r";
  if (printable) return result.push_back(bytes[0]);
  if (!breaks && (character.code == 0xfffd || is_control(character))) return;
  result += is_space(character) ? " " : bytes;
}

void space_ideograph(Character character, std::string_view bytes, std::string& result) {
  // As `tokenizers` lists them, which starts Extension E at U+2B920.
  constexpr std::array<Range, 7> kBlocks{{{0x3400, 0x4dc0},
                                          {0x4e00, 0xa000},
                                          {0xf900, 0xfb00},
                                          {0x20000, 0x2a6e0},
                                          {0x2a700, 0x2b820},
                                          {0x2b920, 0x2ceb0},
                                          {0x2f800, 0x2fa20}}};
  const auto holds = [&](Range block) { return block.contains(static_cast<size_t>(character.code)); };
  const bool spaced = std::ranges::any_of(kBlocks, holds);
  result.append(spaced ? 1 : 0, ' ').append(bytes).append(spaced ? 1 : 0, ' ');
}

void strip_accent(Character character, std::string_view bytes, std::string& result) {
  if (!is_accent(character)) result += bytes;
}

std::string with_spaces_replaced(std::string_view text, std::string_view replacement) {
  std::string result;
  for (size_t run = 0; (run = text.find("  ")) != std::string_view::npos;) {
    result.append(text.substr(0, run)).append(replacement);
    text.remove_prefix(std::min(text.find_first_not_of(' ', run), text.size()));
  }
  return result.append(text);
}

std::string after_step(const Normalization& step, std::string text, bool continues) {
  const auto is_ascii = [&] { return std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; }); };
  switch (step.kind) {
    using enum Normalization::Kind;
    case kNfc:
      return to_nfc(text);
    case kPrepend:
      return continues || text.empty() ? text : step.to + text;
    case kReplace:
      return replace_all(text, step.from, step.to);
    case kReplaceSpaces:
      return with_spaces_replaced(text, step.to);
    case kStripStart:
      return continues ? text : std::string(strip_start(text, is_space));
    case kStripEnd:
      return std::string(strip_end(text, is_space));
    case kCharacterMap:
      return step.map->apply(text);
    case kCleanControls:
      return rewritten(text, clean_control);
    case kSpaceIdeographs:
      return is_ascii() ? text : rewritten(text, space_ideograph);
    case kStripAccents:
      return is_ascii() ? text : rewritten(to_nfd(text), strip_accent);
    case kLowercase:
      // Only the dotted capital I becomes two characters.
      return is_ascii() ? lower_case(text) : to_lower(replace_all(text, "\u0130", "i\u0307"));
  }
  return text;
}

}  // namespace

std::string normalized(std::string_view raw, const std::vector<Normalization>& steps, bool continues) {
  std::string text(raw);
  for (const Normalization& step : steps) text = after_step(step, std::move(text), continues);
  return text;
}

}  // namespace stagecoach
