#include "base/terminal.h"

#include <fmt/core.h>
#include <unistd.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/strings.h"

namespace stagecoach {
namespace {

/// Such as "011": a digit for each standard stream.
constexpr const char* kTerminalsVariable = "STAGECOACH_TERMINALS";

bool acts_on_terminal(utf8proc_int32_t code) {
  if (utf8proc_category(code) == UTF8PROC_CATEGORY_CC) return code != '\n' && code != '\t';
  // Unicode's Bidi_Control, and the line and paragraph separators.
  return code == 0x061c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool is_terminal(int stream) {
  const std::optional<std::string> given = environment(kTerminalsVariable);
  return given ? given->at(static_cast<size_t>(stream)) == '1' : isatty(stream) != 0;
}

void pass_on_terminals() {
  const std::string digits =
      fmt::format("{:d}{:d}{:d}", is_terminal(STDIN_FILENO), is_terminal(STDOUT_FILENO), is_terminal(STDERR_FILENO));
  setenv(kTerminalsVariable, digits.c_str(), 1);
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                                    static_cast<utf8proc_ssize_t>(text.size()), &code);
    const size_t length = bytes > 0 ? static_cast<size_t>(bytes) : 1;
    if (bytes <= 0) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (acts_on_terminal(code) && !text.starts_with("\r\n")) {
      shown += fmt::format("\\u{:04x}", code);
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return shown;
}

size_t incomplete_tail(std::string_view text) {
  for (size_t tail = 1; tail <= std::min<size_t>(3, text.size()); ++tail) {
    const size_t length =
        static_cast<unsigned char>(utf8proc_utf8class[static_cast<unsigned char>(text[text.size() - tail])]);
    if (length > 0) return length > tail ? tail : 0;
  }
  return 0;
}

void print_error(std::string_view message) { std::fprintf(stderr, "stagecoach: %s\n", printable(message).c_str()); }

}  // namespace stagecoach
