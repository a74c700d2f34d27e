#pragma once

#include <string>
#include <string_view>

namespace stagecoach {

/// How a chat template sets an answer's reasoning apart from the answer.
struct ReasoningMarks {
  struct Parts {
    std::string_view reasoning;
    std::string_view answer;
  };

  /// What it writes before and after the reasoning. They are found without their outer white space.
  std::string opening = "<think>\n";
  std::string closing = "\n</think>\n\n";
  /// What it writes before an answer that has no reasoning, such as the name of a channel.
  std::string plain_start{};

  /// Whether the prompt has begun the reasoning, and whether it has ended it.
  bool open_after(std::string_view prompt) const;
  bool closed_after(std::string_view prompt) const;
  bool closes(std::string_view text) const;

  /// `open` is whether the prompt began the reasoning. Reasoning that is never closed leaves no answer.
  Parts split(std::string_view text, bool open) const;
  /// The same for a text that is still being written, without what may yet become a mark.
  Parts split_so_far(std::string_view text, bool open) const;
};

}  // namespace stagecoach
