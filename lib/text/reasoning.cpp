#include "text/reasoning.h"

#include <algorithm>

#include "base/strings.h"
#include "text/unicode.h"

namespace stagecoach {

namespace {

/// Harmony's `closing` goes on to open the channel of an answer, but a tool call may follow in its place.
std::string_view end_of_reasoning(const ReasoningMarks& marks) {
  std::string_view mark = strip_spaces(marks.closing);
  const std::string_view start = strip_spaces(marks.plain_start);
  if (mark.size() > start.size() && mark.ends_with(start)) mark.remove_suffix(start.size());
  return strip_spaces(mark);
}

}  // namespace

bool ReasoningMarks::open_after(std::string_view prompt) const {
  return strip_spaces(prompt).ends_with(strip_spaces(opening));
}

bool ReasoningMarks::closed_after(std::string_view prompt) const {
  return strip_spaces(prompt).ends_with(strip_spaces(closing));
}

bool ReasoningMarks::closes(std::string_view text) const {
  return find_text(text, strip_spaces(closing)) != std::string_view::npos;
}

ReasoningMarks::Parts ReasoningMarks::split(std::string_view text, bool open) const {
  std::string_view rest = strip_start(text, is_python_space);
  const auto skip = [&](std::string_view mark) {
    const bool found = !mark.empty() && rest.starts_with(mark);
    if (found) rest = strip_start(rest.substr(mark.size()), is_python_space);
    return found;
  };
  if (!skip(strip_spaces(opening)) && !open) return {"", skip(strip_spaces(plain_start)) ? rest : text};

  const size_t end = std::min(find_text(rest, end_of_reasoning(*this)), rest.size());
  const std::string_view reasoning = strip_spaces(rest.substr(0, end));
  rest.remove_prefix(end);
  if (!skip(strip_spaces(closing))) skip(end_of_reasoning(*this));
  return {reasoning, rest};
}

ReasoningMarks::Parts ReasoningMarks::split_so_far(std::string_view text, bool open) const {
  const std::string_view start = strip_start(text, is_python_space);
  if (!open && (strip_spaces(opening).starts_with(start) || strip_spaces(plain_start).starts_with(start))) return {};
  const bool reasons = open || start.starts_with(strip_spaces(opening));
  return split(text.substr(0, text.size() - (reasons ? overlap(text, strip_spaces(closing)) : 0)), open);
}

}  // namespace stagecoach
