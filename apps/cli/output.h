#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/terminal.h"

namespace stagecoach {

/// Writes a subcommand's result to stdout at once. Unlike a progress line it must not be lost, so failing throws.
/// A terminal gets it `printable`, and a file or a pipe as it is.
inline void print(std::string_view text) {
  const std::string shown = is_terminal(STDOUT_FILENO) ? printable(text) : "";
  if (!shown.empty()) text = shown;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write the output: {}", std::strerror(errno));
  }
}

}  // namespace stagecoach
