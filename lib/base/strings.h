#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stagecoach {

/// ASCII letters only.
std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
/// The pieces between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

inline std::string without_prefix(const std::string& text, std::string_view prefix) {
  return text.substr(text.starts_with(prefix) ? prefix.size() : 0);
}

/// As `text.find`, in linear time.
size_t find_text(std::string_view text, std::string_view part, size_t from = 0);
/// `from` must not be empty.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// The fewest bytes to add, drop or change to make one the other.
size_t edit_distance(std::string_view a, std::string_view b);

/// `word` as a POSIX shell must be given it to read it as one plain word.
std::string shell_quote(std::string_view word);

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

/// How much of the end of `text` could be the start of `marker`.
inline size_t overlap(std::string_view text, std::string_view marker) {
  size_t length = text.size() < marker.size() ? text.size() : marker.size();
  while (!text.ends_with(marker.substr(0, length))) --length;
  return length;
}

}  // namespace stagecoach
