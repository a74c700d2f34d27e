#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

/// A format code's smallest part.
struct FormatToken {
  enum class Kind : std::uint8_t {
    kLiteral,
    /// One of 0, # and ?.
    kDigit,
    kPoint,
    kComma,
    kPercent,
    kExponent,
    kSlash,
    kGeneral,
    kText,
    /// A run of y, m, d, h or s, in lower case. Minutes have n in place of m.
    kDate,
    /// The same in brackets: all the hours, minutes or seconds of a duration.
    kElapsed,
    kHalfDay
  };
  Kind kind;
  std::string text;
};
using FormatTokens = std::vector<FormatToken>;

/// How a cell shows its value, by a code such as "0.0%" or "d mmm yyyy". Names and separators are English, and spaces
/// that only align a column are left out.
class NumberFormat {
 public:
  /// Empty, or longer than the format allows, it is "General".
  explicit NumberFormat(std::string_view code);

  /// Where that depends on the reader's country, a date is in the order of ISO 8601.
  static std::string_view built_in_code(size_t id);

  std::string show(double value, bool counts_from_1904) const;
  std::string show(const std::string& text) const;

 private:
  struct Section {
    FormatTokens tokens{};
    /// Such as "<=", or empty.
    std::string comparison{};
    double bound = 0;

    void add_bracket(std::string_view inside);
    bool accepts(double value) const;
  };

  std::vector<Section> for_numbers_;
  std::optional<Section> for_text_;
};

/// A magnitude under one section of a code. These two are in number_text.cpp and date_text.cpp.
std::string number_text(const FormatTokens& tokens, double magnitude);
/// Nothing if no calendar has that day.
std::optional<std::string> date_text(const FormatTokens& tokens, double serial, bool counts_from_1904);

/// The day's number from 1900 on, with the time as its fraction, of a date or a time in ISO 8601.
std::optional<double> serial_of_date(const std::string& text);

}  // namespace stagecoach
