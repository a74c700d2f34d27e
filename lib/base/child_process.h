#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <optional>
#include <string>

#include "base/file.h"

namespace stagecoach {

/// A program that is given text on its standard input, and answers in lines. No shell runs it. It has a process group
/// of its own, so that Ctrl-C leaves it to finish what it was asked. It dies with the thread that started it.
class ChildProcess {
 public:
  /// Throws an `InputError` if it cannot be started.
  explicit ChildProcess(const fs::path& program);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Closes its input, and soon after kills what is left of its process group.
  ~ChildProcess();

  /// The text is written while `take_line` waits.
  void give(std::string_view text) { unwritten_ += text; }
  /// Nothing if the program has closed its output, or writes no line in that time. A very long line is cut.
  std::optional<std::string> take_line(double timeout_seconds);
  /// Whether it writes no more than was taken, in that time.
  bool stays_silent(double seconds);
  /// Such as "exited with status 1", once it has closed its output.
  std::optional<std::string> ending();

 private:
  void exchange(double seconds);
  /// How it ended, if it does within a second.
  std::optional<siginfo_t> wait_briefly() const;

  pid_t id_ = 0;
  /// Both ends stay open here, so that no write raises SIGPIPE.
  std::array<int, 2> input_{};
  int output_ = -1;
  std::string unwritten_;
  std::string unread_;
  bool closed_ = false;
};

}  // namespace stagecoach
