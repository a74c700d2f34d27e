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

}  // namespace stagecoach
