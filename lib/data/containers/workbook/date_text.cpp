// Dates and times under a spreadsheet's format codes.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <ctime>

#include "base/units.h"
#include "data/containers/workbook/number_format.h"

namespace stagecoach {
namespace {

namespace chrono = std::chrono;

constexpr std::int64_t kSecondsInDay = 86'400;
/// Spreadsheets count a 29 February 1900, so this is day 0 only for the days after that.
constexpr chrono::sys_days kDayZero = chrono::year(1899) / 12 / 30;
constexpr std::int64_t kFalseLeapDay = 60;
constexpr std::int64_t kDaysTo1904 = 1462;

struct Moment {
  std::int64_t seconds;
  chrono::sys_days day;
  bool in_half_days;

  std::string field(std::string_view code, bool elapsed) const {
    constexpr std::array kMonths{"January", "February", "March",     "April",   "May",      "June",
                                 "July",    "August",   "September", "October", "November", "December"};
    constexpr std::array kDays{"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
    const chrono::year_month_day date(day);
    const auto number = [&](std::int64_t value) {
      return fmt::format("{:0{}}", value, std::min<size_t>(code.size(), 2));
    };
    const auto name = [&](std::string_view whole) {
      return std::string(whole.substr(0, code.size() == 3 ? 3 : SIZE_MAX));
    };
    const auto month = static_cast<unsigned>(date.month());
    const std::int64_t hours = seconds / 3600;
    switch (code[0]) {
      case 'y':
        return code.size() > 2 ? fmt::format("{}", int{date.year()}) : fmt::format("{:02}", int{date.year()} % 100);
      case 'm':
        return code.size() < 3 ? number(month) : name(kMonths[month - 1]).substr(0, code.size() == 5 ? 1 : SIZE_MAX);
      case 'd':
        return code.size() < 3 ? number(unsigned{date.day()}) : name(kDays[chrono::weekday(day).c_encoding()]);
      case 'h':
        return number(elapsed ? hours : in_half_days ? (hours + 11) % 12 + 1 : hours % 24);
      case 'n':
        return number(elapsed ? seconds / 60 : seconds / 60 % 60);
      default:
        return number(elapsed ? seconds : seconds % 60);
    }
  }
};

}  // namespace

std::optional<std::string> date_text(const FormatTokens& tokens, double serial, bool counts_from_1904) {
  using Kind = FormatToken::Kind;
  constexpr double kDaysTo10000 = 2'958'466;
  if (serial < 0 || serial >= kDaysTo10000) return std::nullopt;
  const auto count = [&](Kind kind) { return std::ranges::count(tokens, kind, &FormatToken::kind); };
  // The digits are those of a second's fraction.
  std::int64_t ticks_in_second = std::llround(std::pow(10, std::min<std::ptrdiff_t>(count(Kind::kDigit), 3)));
  const std::int64_t ticks = std::llround(serial * static_cast<double>(kSecondsInDay * ticks_in_second));
  const std::int64_t seconds = ticks / ticks_in_second;
  const std::int64_t day = seconds / kSecondsInDay + (counts_from_1904 ? kDaysTo1904 : 0);
  const Moment moment{seconds, kDayZero + chrono::days(day + (day < kFalseLeapDay ? 1 : 0)), count(Kind::kHalfDay) > 0};

  std::string text;
  for (const auto& [kind, code] : tokens) {
    if (kind == Kind::kDate || kind == Kind::kElapsed) {
      text += moment.field(code, kind == Kind::kElapsed);
    } else if (kind == Kind::kHalfDay) {
      const size_t slash = code.find('/');
      text += seconds % kSecondsInDay < kSecondsInDay / 2 ? code.substr(0, slash) : code.substr(slash + 1);
    } else if (kind == Kind::kDigit) {
      ticks_in_second /= 10;
      text += std::to_string(ticks_in_second == 0 ? 0 : ticks / ticks_in_second % 10);
    } else {
      text += code;
    }
  }
  return text;
}

std::optional<double> serial_of_date(const std::string& text) {
  std::tm parts{};
  const char* after_date = strptime(text.c_str(), "%Y-%m-%d", &parts);
  const char* time = after_date ? after_date : text.c_str();
  const char* rest = strptime(time + (*time == 'T' ? 1 : 0), "%H:%M:%S", &parts);
  if (!after_date && !rest) return std::nullopt;
  const std::string_view fraction = rest ? rest : "";
  const double seconds = (parts.tm_hour * 60 + parts.tm_min) * 60 + parts.tm_sec +
                         parse_number(fmt::format("0{}", fraction.substr(0, fraction.find('Z')))).value_or(0);
  const chrono::sys_days day =
      after_date ? chrono::sys_days(chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday) : kDayZero;
  const std::int64_t days = (day - kDayZero).count();
  return static_cast<double>(days - (days > 0 && days <= kFalseLeapDay ? 1 : 0)) + seconds / kSecondsInDay;
}

}  // namespace stagecoach
