#pragma once

#include <ctime>

#include "text/jinja/syntax.h"

namespace stagecoach::jinja {

inline constexpr size_t kMostSourceBytes = kMiB;
/// A rendering may take so many steps and write so many bytes, and more for each byte of its variables.
inline constexpr size_t kBaseSteps = 10'000'000;
inline constexpr size_t kStepsPerByte = 16;
inline constexpr size_t kBaseOutputBytes = 4 * kMiB;
inline constexpr size_t kOutputPerByte = 8;

struct Rendering {
  std::string text;
  /// What each `generation` block wrote, unless it was in a macro or a `set` block.
  std::vector<Range> generated;
};

/// The Jinja of chat templates, with the settings and helpers of `transformers`. It can reach nothing but its
/// variables, and never evaluates them. Any fault is an `InputError` that starts with its line.
/// Any number of threads may use one at once.
class Template {
 public:
  explicit Template(std::string_view source);

  /// `clock` is what `strftime_now` shows, read as UTC.
  Rendering render(const Dict& variables, std::time_t clock = 0) const;

 private:
  Node root_;
};

}  // namespace stagecoach::jinja
