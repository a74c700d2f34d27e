#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace stagecoach {

/// The text of `--prompt-format`: `{name}` is a column, `{{` and `}}` are braces, `\n` is a newline and `\\` a
/// backslash.
class PromptFormat {
 public:
  /// A stray brace, or text that names no column, is an `InputError`. Empty text is no format.
  explicit PromptFormat(std::string_view text);

  const std::vector<std::string>& columns() const { return columns_; }
  std::string fill(FunctionRef<std::string(const std::string& column)> cell) const;

  /// With one column, a format is some text around the question, which needs no table to fill it.
  bool wraps() const { return columns_.size() == 1; }
  const std::string& before() const { return literals_.front(); }
  const std::string& after() const { return literals_.back(); }
  /// The question as it is, unless the format `wraps` and the question lacks that text.
  std::string wrap(const std::string& question) const;

 private:
  /// One before each column, and one after the last.
  std::vector<std::string> literals_{""};
  std::vector<std::string> columns_;
};

}  // namespace stagecoach
