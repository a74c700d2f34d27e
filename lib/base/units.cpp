#include "base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/strings.h"

namespace stagecoach {
namespace {

constexpr std::string_view kDigits = "0123456789.";

template <typename T>
std::optional<T> parse_whole(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

/// Removes and returns the run of digits, or of anything else, at the front of `text`.
std::string_view take(std::string_view& text, bool digits) {
  const std::string_view run = text.substr(0, digits ? text.find_first_not_of(kDigits) : text.find_first_of(kDigits));
  text.remove_prefix(run.size());
  return trim(run);
}

std::optional<double> parse_clock(std::string_view text) {
  const std::vector<std::string_view> halves = split(text, '-');
  const std::vector<std::string_view> fields = split(halves.back(), ':');
  const std::optional<size_t> days = halves.size() == 2 ? parse_count(halves[0]) : 0;
  if (!days || halves.size() > 2 || fields.size() > 3 || (halves.size() == 2 && fields.size() != 3)) return {};
  double seconds = 0;
  for (const std::string_view field : fields) {
    const std::optional<size_t> value = parse_count(field);
    if (!value) return std::nullopt;
    seconds = seconds * 60 + static_cast<double>(*value);
  }
  return seconds + static_cast<double>(*days) * 86400;
}

}  // namespace

std::string format_bytes(size_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB"};
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  double value = ratio(bytes, kKiB);
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : 1, kUnits[unit]);
}

std::string format_count(size_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string plural(size_t count, std::string_view noun) {
  const bool takes_es = noun.ends_with("tch") || noun.ends_with('s');
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : takes_es ? "es" : "s");
}

std::string format_duration(double seconds) {
  if (seconds < 60) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 2 : 0);
  const auto whole = static_cast<size_t>(seconds);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d {:02}h", whole / 86400, whole / 3600 % 24);
}

std::optional<double> parse_number(std::string_view text) {
  const std::optional<double> value = parse_whole<double>(trim(text));
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<size_t> parse_count(std::string_view text) { return parse_whole<size_t>(trim(text)); }

std::optional<size_t> parse_bytes(std::string_view text) {
  text = trim(text);
  const std::optional<double> number = parse_number(take(text, true));
  const std::string unit = lower_case(trim(text));
  if (!number) return std::nullopt;
  double bytes = *number;
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == std::string_view::npos || (!rest.empty() && rest != "b" && rest != "ib")) return std::nullopt;
    bytes *= std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
  }
  if (bytes > 0x1p62) return std::nullopt;
  return static_cast<size_t>(bytes);
}

std::optional<double> parse_duration(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr std::array<Unit, 6> kUnits{{{"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}}};
  text = trim(text);
  if (text.find(':') != std::string_view::npos) return parse_clock(text);
  double seconds = 0;
  do {
    const std::optional<double> number = parse_number(take(text, true));
    const std::string name = lower_case(take(text, false));
    const auto* unit = std::ranges::find_if(kUnits, [&](const Unit& u) { return u.first == name; });
    // In "1h30" the last number could be minutes or seconds.
    if (!number || unit == kUnits.end() || (name.empty() && (seconds > 0 || !text.empty()))) return std::nullopt;
    seconds += *number * unit->second;
  } while (!text.empty());
  return seconds;
}

}  // namespace stagecoach
