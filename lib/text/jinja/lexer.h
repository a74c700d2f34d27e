#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"

namespace stagecoach::jinja {

/// A fault whose message already starts with its line.
class LineError : public InputError {
 public:
  LineError(size_t line, std::string_view problem) : InputError("line {}: {}", line, problem) {}
};

struct Lexeme {
  enum class Kind { kText, kPrint, kTag, kClose, kName, kString, kNumber, kSymbol, kEnd };
  Kind kind;
  std::string text;
  size_t line;
};

/// With Jinja's `trim_blocks` and `lstrip_blocks` on. The last is a `kEnd`.
std::vector<Lexeme> scan(std::string_view source);

}  // namespace stagecoach::jinja
