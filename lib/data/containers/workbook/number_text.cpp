// Numbers under a spreadsheet's format codes.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/strings.h"
#include "base/units.h"
#include "data/containers/workbook/number_format.h"

namespace stagecoach {
namespace {

using Part = std::span<const FormatToken>;
using enum FormatToken::Kind;

/// The 15 significant digits that spreadsheets keep. The point follows so many of them.
struct Decimal {
  std::string digits;
  int point = 0;

  explicit Decimal(double magnitude) {
    const std::string text = fmt::format("{:.14e}", magnitude);
    digits = text[0] + text.substr(2, 14);
    point = magnitude == 0 ? 0 : std::stoi(text.substr(17)) + 1;
  }

  /// The digits before the point, which are none for 0, and so many after it. Halves go up.
  std::pair<std::string, std::string> rounded(size_t decimals) const {
    std::string all = std::string(static_cast<size_t>(std::max(1 - point, 1)), '0') + digits;
    const size_t whole = static_cast<size_t>(std::max(point, 0)) + 1;
    all.resize(whole + decimals + 1, '0');
    bool carries = all.back() >= '5';
    all.pop_back();
    for (auto digit = all.rbegin(); carries; ++digit) {
      carries = *digit == '9';
      *digit = carries ? '0' : static_cast<char>(*digit + 1);
    }
    const size_t first = std::min(all.find_first_not_of('0'), whole);
    return {all.substr(first, whole - first), all.substr(whole)};
  }
};

size_t count_kind(Part part, FormatToken::Kind kind) {
  return static_cast<size_t>(std::ranges::count(part, kind, &FormatToken::kind));
}

size_t find_kind(Part part, FormatToken::Kind kind) {
  return static_cast<size_t>(std::ranges::find(part, kind, &FormatToken::kind) - part.begin());
}

std::string general_text(double magnitude) {
  if (magnitude >= 1e15 || (magnitude < 1e-9 && magnitude > 0)) return fmt::format("{:.15G}", magnitude);
  auto [whole, fraction] = Decimal(magnitude).rounded(24);
  fraction.erase(fraction.find_last_not_of('0') + 1);
  return (whole.empty() ? "0" : whole) + (fraction.empty() ? "" : "." + fraction);
}

/// Fills the places from the right. The first takes all the digits that are left.
std::string whole_text(Part part, std::string digits, bool grouped) {
  std::string text;
  size_t written = 0;
  const auto write = [&](char digit) {
    if (grouped && written > 0 && written % 3 == 0) text.insert(0, 1, ',');
    text.insert(0, 1, digit);
    ++written;
  };
  const size_t first_place = find_kind(part, kDigit);
  for (size_t at = part.size(); at-- > 0;) {
    if (part[at].kind != kDigit) {
      if (part[at].kind != kComma) text.insert(0, part[at].text);
      continue;
    }
    if (digits.empty() && part[at].text == "0") write('0');
    for (bool more = !digits.empty(); more; more = at == first_place && !digits.empty()) {
      write(digits.back());
      digits.pop_back();
    }
  }
  return text + digits;
}

std::string decimal_text(Part part, const Decimal& number, bool grouped) {
  const size_t point = find_kind(part, kPoint);
  const Part after = part.subspan(point);
  const auto [whole, fraction] = number.rounded(count_kind(after, kDigit));
  std::string text = whole_text(part.first(point), whole, grouped);
  const size_t significant = fraction.find_last_not_of('0') + 1;
  for (size_t place = 0; const FormatToken& token : after) {
    if (token.kind == kDigit) {
      if (place < significant || token.text == "0") text += fraction[place];
      ++place;
    } else if (token.kind != kComma) {
      text += token.text;
    }
  }
  return text;
}

std::string scientific_text(Part part, size_t mark, Decimal number) {
  const Part mantissa = part.first(mark);
  const size_t point = find_kind(mantissa, kPoint);
  const int places = std::max(static_cast<int>(count_kind(mantissa.first(point), kDigit)), 1);
  // With several places before the point, the exponent is a multiple of their count.
  int exponent = number.digits[0] == '0' ? 0 : static_cast<int>(std::floor((number.point - 1.0) / places)) * places;
  number.point -= exponent;
  if (std::ssize(number.rounded(count_kind(mantissa.subspan(point), kDigit)).first) > places) {
    exponent += places;
    number.point -= places;
  }
  const std::string& sign = part[mark].text;
  return decimal_text(mantissa, number, false) + sign[0] +
         (exponent < 0     ? "-"
          : sign[1] == '+' ? "+"
                           : "") +
         whole_text(part.subspan(mark + 1), std::to_string(std::abs(exponent)), false);
}

std::string fraction_text(Part part, size_t slash, double magnitude) {
  size_t begin = slash;
  while (begin > 0 && part[begin - 1].kind == kDigit) --begin;
  std::string denominator;
  size_t end = slash + 1;
  for (; end < part.size() && (part[end].kind == kDigit || parse_count(part[end].text)); ++end) {
    denominator += part[end].text;
  }
  const bool mixed = count_kind(part.first(begin), kDigit) > 0;
  double whole = mixed ? std::floor(magnitude) : 0;
  const double rest = magnitude - whole;
  const auto miss = [&](double parts) { return std::abs(rest - std::round(rest * parts) / parts); };
  const auto given = static_cast<double>(parse_count(denominator).value_or(0));
  double best = std::max(given, 1.0);
  const int most = denominator.size() < 2 ? 9 : denominator.size() == 2 ? 99 : 999;
  for (int parts = 2; given == 0 && parts <= most; ++parts) best = miss(parts) < miss(best) - 1e-12 ? parts : best;
  double taken = std::round(rest * best);
  if (mixed && taken == best) whole += 1, taken = 0;

  const std::string digits = whole > 0 || (mixed && taken == 0) ? fmt::format("{:.0f}", whole) : "";
  return whole_text(part.first(begin), digits, false) +
         (mixed && taken == 0 ? "" : fmt::format("{:.0f}/{:.0f}", taken, best)) +
         whole_text(part.subspan(end), "", false);
}

}  // namespace

std::string number_text(const FormatTokens& tokens, double magnitude) {
  if (count_kind(tokens, kDigit) == 0 || count_kind(tokens, kGeneral) > 0) {
    std::string text;
    for (const FormatToken& token : tokens) text += token.kind == kGeneral ? general_text(magnitude) : token.text;
    return text;
  }
  Decimal number(magnitude);
  bool grouped = false;
  // A comma between places groups the thousands, and one after them divides by 1,000.
  for (size_t at = find_kind(tokens, kDigit); at < tokens.size(); ++at) {
    if (tokens[at].kind != kComma) continue;
    const bool between = at + 1 < tokens.size() && tokens[at + 1].kind == kDigit;
    grouped = grouped || between;
    number.point -= between ? 0 : 3;
  }
  number.point += 2 * static_cast<int>(count_kind(tokens, kPercent));
  if (const size_t mark = find_kind(tokens, kExponent); mark < tokens.size()) {
    return scientific_text(tokens, mark, Decimal(magnitude));
  }
  const size_t slash = find_kind(tokens, kSlash);
  const bool is_fraction = slash > 0 && slash + 1 < tokens.size() && tokens[slash - 1].kind == kDigit &&
                           (tokens[slash + 1].kind == kDigit || parse_count(tokens[slash + 1].text));
  return is_fraction ? fraction_text(tokens, slash, magnitude) : decimal_text(tokens, number, grouped);
}

}  // namespace stagecoach
