#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <functional>
#include <vector>

#include "base/terminal.h"

namespace stagecoach {

/// Prints whole, flushed lines, on one rank only: under `mpirun` the output is a pipe that all ranks share.
class Console {
 public:
  explicit Console(bool speaks) : speaks_(speaks) {}

  template <typename... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) const {
    write(stdout, "", fmt::format(format, std::forward<Args>(args)...));
  }
  /// To stderr, so that a subcommand's result stays alone on stdout.
  void note(std::string_view line) const { write(stderr, "", line); }
  /// A note in place of the last line of a terminal.
  void redraw(std::string_view line) const { write(stderr, "\x1b[A\x1b[K", line); }

  /// `note`, for a download's progress.
  std::function<void(std::string_view)> notes() const {
    return [console = *this](std::string_view line) { console.note(line); };
  }
  void warn(std::string_view line) const { write(stderr, "stagecoach: warning: ", line); }
  void warn_of(const std::vector<std::string>& lines) const {
    for (const std::string& line : lines) warn(line);
  }

 private:
  /// A full log is no reason to lose a run, so failures are ignored.
  void write(std::FILE* stream, std::string_view prefix, std::string_view text) const {
    if (!speaks_) return;
    const std::string line = fmt::format("{}{}{}", prefix, printable(text), text.ends_with('\n') ? "" : "\n");
    std::fwrite(line.data(), 1, line.size(), stream);
    std::fflush(stream);
  }

  bool speaks_;
};

}  // namespace stagecoach
