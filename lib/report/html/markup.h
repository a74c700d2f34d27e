#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

// The pieces that the page is made of. Each escapes the text that it is given; only arguments named `html` are markup.

namespace stagecoach {

inline constexpr std::string_view kBlue = "#2166ac";
inline constexpr std::string_view kOrange = "#d9730d";
inline constexpr std::string_view kGreen = "#2e8b57";
inline constexpr std::string_view kPurple = "#6a4fa3";
inline constexpr std::string_view kRed = "#c0392b";
inline constexpr std::string_view kInk = "#1c2530";
inline constexpr std::string_view kTrack = "#e4e8ee";

/// The page up to the start of its contents, and from their end.
/// The browser loads it again after `refresh_seconds`, unless that is 0.
std::string page_start(std::string_view title, double refresh_seconds);
inline constexpr std::string_view kPageEnd = "</main>\n</body>\n</html>\n";

std::string element(std::string_view tag, std::string_view text);
/// A headline figure.
std::string tile(std::string_view name, std::string_view value, std::string_view detail);
/// A titled box, across the page or half of it.
std::string card(std::string_view title, std::string_view keys_html, std::string_view body_html, bool wide = true);
/// What a colour stands for.
std::string key(std::string_view name, std::string_view colour);

/// It scrolls if it is long.
std::string table(std::initializer_list<std::string_view> headings, std::string_view rows_html);
std::string row(std::initializer_list<std::string> cells, std::string_view last_cell_html = "");

struct BarPart {
  /// Of the bar's whole length.
  double share = 0;
  std::string_view colour;
};
/// The parts end to end on a track, with a tick at the share `mark`.
std::string bar(std::initializer_list<BarPart> parts, std::optional<double> mark = {});

}  // namespace stagecoach
