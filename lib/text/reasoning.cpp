#include "text/reasoning.h"

#include <algorithm>

#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach {

bool ReasoningMarks::open_after(std::string_view prompt) const {
  return strip_spaces(prompt).ends_with(strip_spaces(opening));
}

bool ReasoningMarks::closed_after(std::string_view prompt) const {
  return strip_spaces(prompt).ends_with(strip_spaces(closing));
}

bool ReasoningMarks::closes(std::string_view text) const {
  return find_text(text, strip_spaces(closing)) != std::string_view::npos;
}

bool ReasoningMarks::may_open(std::string_view text) const {
  const std::string_view start = strip_start(text, is_python_space);
  return strip_spaces(opening).starts_with(start) || strip_spaces(plain_start).starts_with(start);
}

ReasoningMarks::Parts ReasoningMarks::split(std::string_view text, bool open) const {
  std::string_view rest = strip_start(text, is_python_space);
  const auto skip = [&](std::string_view mark) {
    const bool found = !mark.empty() && rest.starts_with(mark);
    if (found) rest = strip_start(rest.substr(mark.size()), is_python_space);
    return found;
  };
  if (!skip(strip_spaces(opening)) && !open) return {"", skip(strip_spaces(plain_start)) ? rest : text};

  const size_t end = std::min(find_text(rest, strip_spaces(closing)), rest.size());
  const std::string_view reasoning = strip_spaces(rest.substr(0, end));
  rest.remove_prefix(end);
  skip(strip_spaces(closing));
  return {reasoning, rest};
}

}  // namespace stagecoach
