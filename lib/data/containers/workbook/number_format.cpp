#include "data/containers/workbook/number_format.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/strings.h"
#include "base/units.h"
#include "text/unicode.h"
#include "text/value.h"

namespace stagecoach {
namespace {

using TokenKind = FormatToken::Kind;

bool has_kind(const FormatTokens& tokens, TokenKind kind) {
  return std::ranges::count(tokens, kind, &FormatToken::kind) > 0;
}

/// Takes one from the start of `code`, which is no bracket.
FormatToken take_token(std::string_view& code) {
  const auto take = [&](size_t bytes) {
    const std::string_view taken = code.substr(0, bytes);
    code.remove_prefix(taken.size());
    return std::string(taken);
  };
  const auto take_character = [&] { return take(first_character(code).bytes); };
  const std::string lower = lower_case(code);
  const char first = lower[0];
  if (lower.starts_with("general")) return {TokenKind::kGeneral, take(7)};
  if (lower.starts_with("am/pm") || lower.starts_with("a/p")) {
    return {TokenKind::kHalfDay, take(lower[1] == 'm' ? 5 : 3)};
  }
  if (lower.starts_with("e+") || lower.starts_with("e-")) return {TokenKind::kExponent, take(2)};
  if (std::string_view("ymdhs").find(first) != std::string_view::npos) {
    return {TokenKind::kDate, lower_case(take(lower.find_first_not_of(first)))};
  }
  std::string text = take_character();
  switch (first) {
    case '"':
      text = take(code.find('"'));
      take(1);
      return {TokenKind::kLiteral, text};
    case '\\':
      return {TokenKind::kLiteral, take_character()};
    case '_':
    case '*':
      take_character();
      return {TokenKind::kLiteral, ""};
    default:
      break;
  }
  static const std::map<char, TokenKind> kSigns{
      {'0', TokenKind::kDigit}, {'#', TokenKind::kDigit},   {'?', TokenKind::kDigit}, {'.', TokenKind::kPoint},
      {',', TokenKind::kComma}, {'%', TokenKind::kPercent}, {'/', TokenKind::kSlash}, {'@', TokenKind::kText}};
  return {kSigns.contains(first) ? kSigns.at(first) : TokenKind::kLiteral, text};
}

/// An m means minutes after hours or before seconds.
void mark_minutes(FormatTokens& tokens) {
  std::vector<std::string*> fields;
  for (FormatToken& token : tokens) {
    if (token.kind == TokenKind::kDate || token.kind == TokenKind::kElapsed) fields.push_back(&token.text);
  }
  for (size_t at = 0; at < fields.size(); ++at) {
    const bool in_time =
        (at > 0 && fields[at - 1]->front() == 'h') || (at + 1 < fields.size() && fields[at + 1]->front() == 's');
    if (in_time && fields[at]->size() <= 2) std::ranges::replace(*fields[at], 'm', 'n');
  }
}

}  // namespace

void NumberFormat::Section::add_bracket(std::string_view inside) {
  std::string lower = lower_case(inside);
  if (inside.starts_with('$')) {
    tokens.push_back({TokenKind::kLiteral, std::string(inside.substr(0, inside.find('-')).substr(1))});
  } else if (const size_t end = inside.find_first_not_of("<>="); end > 0 && end != std::string_view::npos) {
    comparison = inside.substr(0, end);
    bound = parse_number(inside.substr(end)).value_or(0);
  } else if (lower.find_first_of("hms") == 0 && lower.find_first_not_of(lower[0]) == std::string::npos) {
    std::ranges::replace(lower, 'm', 'n');
    tokens.push_back({TokenKind::kElapsed, lower});
  }
}

bool NumberFormat::Section::accepts(double value) const {
  return comparison.find(value < bound ? '<' : value > bound ? '>' : '=') != std::string::npos;
}

NumberFormat::NumberFormat(std::string_view code) : for_numbers_(1) {
  constexpr size_t kLongestCode = 255;
  if (code.empty() || code.size() > 4 * kLongestCode) code = "General";
  while (!code.empty()) {
    if (code[0] == ';') {
      for_numbers_.emplace_back();
      code.remove_prefix(1);
    } else if (const size_t end = code[0] == '[' ? code.find(']') : std::string_view::npos;
               end != std::string_view::npos) {
      for_numbers_.back().add_bracket(code.substr(1, end - 1));
      code.remove_prefix(end + 1);
    } else {
      for_numbers_.back().tokens.push_back(take_token(code));
    }
  }
  if (for_numbers_.size() > 3 || has_kind(for_numbers_.back().tokens, TokenKind::kText)) {
    for_text_ = std::move(for_numbers_.back());
    for_numbers_.resize(std::min<size_t>(for_numbers_.size() - 1, 3));
  }
  if (for_numbers_.empty()) for_numbers_.push_back({{{TokenKind::kGeneral, ""}}});
  for (Section& section : for_numbers_) mark_minutes(section.tokens);
  const size_t count = for_numbers_.size();
  if (count > 1 && for_numbers_[0].comparison.empty()) for_numbers_[0].comparison = count == 2 ? ">=" : ">";
  if (count > 2 && for_numbers_[1].comparison.empty()) for_numbers_[1].comparison = "<";
}

std::string_view NumberFormat::built_in_code(size_t id) {
  static const std::map<size_t, std::string_view> kCodes{{1, "0"},
                                                         {2, "0.00"},
                                                         {3, "#,##0"},
                                                         {4, "#,##0.00"},
                                                         {9, "0%"},
                                                         {10, "0.00%"},
                                                         {11, "0.00E+00"},
                                                         {12, "# ?/?"},
                                                         {13, "# ?\?/??"},
                                                         {15, "d-mmm-yy"},
                                                         {16, "d-mmm"},
                                                         {17, "mmm-yy"},
                                                         {18, "h:mm AM/PM"},
                                                         {19, "h:mm:ss AM/PM"},
                                                         {20, "h:mm"},
                                                         {21, "h:mm:ss"},
                                                         {22, "yyyy-mm-dd hh:mm"},
                                                         {32, "h:mm"},
                                                         {33, "h:mm:ss"},
                                                         {45, "mm:ss"},
                                                         {46, "[h]:mm:ss"},
                                                         {47, "mm:ss.0"},
                                                         {48, "##0.0E+0"}};
  if (kCodes.contains(id)) return kCodes.at(id);
  // Those from 27 on are the dates of East Asian versions.
  if (id == 14 || Range{27, 37}.contains(id) || Range{50, 59}.contains(id)) return "yyyy-mm-dd";
  if (Range{5, 9}.contains(id) || Range{37, 45}.contains(id)) {
    return (id - 1) % 4 < 2 ? "#,##0;(#,##0)" : "#,##0.00;(#,##0.00)";
  }
  return "General";
}

std::string NumberFormat::show(double value, bool counts_from_1904) const {
  const auto section = std::find_if(for_numbers_.begin(), for_numbers_.end() - 1,
                                    [&](const Section& one) { return one.accepts(value); });
  const FormatTokens& tokens = section->tokens;
  if (has_kind(tokens, TokenKind::kDate) || has_kind(tokens, TokenKind::kElapsed)) {
    const std::optional<std::string> date = date_text(tokens, value, counts_from_1904);
    return date ? *date : NumberFormat("General").show(value, false);
  }
  const std::string text(trim(number_text(tokens, std::abs(value))));
  // A section for negative numbers alone has its own sign.
  const bool only_negative = section->comparison.empty()
                                 ? section != for_numbers_.begin() && for_numbers_[0].accepts(0)
                                 : !section->accepts(1e-300) && !section->accepts(1e300) && !section->accepts(0);
  const bool is_zero = text.find_first_of("123456789") == std::string::npos;
  return value < 0 && !only_negative && !is_zero ? "-" + text : text;
}

std::string NumberFormat::show(const std::string& text) const {
  if (!for_text_ || text.empty()) return text;
  std::string shown;
  for (const FormatToken& token : for_text_->tokens) {
    shown += token.kind == TokenKind::kText || token.kind == TokenKind::kGeneral ? text : token.text;
    require_value_bytes(shown.size());
  }
  return shown;
}

}  // namespace stagecoach
