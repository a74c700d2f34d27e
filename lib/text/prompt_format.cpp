#include "text/prompt_format.h"

#include "base/error.h"
#include "text/unicode.h"

namespace stagecoach {

PromptFormat::PromptFormat(std::string_view text) {
  if (text.empty()) return;
  if (!is_utf8(text)) throw InputError("--prompt-format is not UTF-8 text.");
  while (!text.empty()) {
    size_t length = 1;
    if (const std::string_view pair = text.substr(0, 2);
        pair == "{{" || pair == "}}" || pair == "\\\\" || pair == "\\n") {
      literals_.back() += pair[1] == 'n' ? '\n' : pair[1];
      length = 2;
    } else if (text[0] == '{' || text[0] == '}') {
      const size_t end = text.find_first_of("{}", 1);
      if (text[0] == '}' || end == 1 || end == std::string_view::npos || text[end] == '{') {
        throw InputError(
            "--prompt-format has a stray brace at '{:.20}'. Write a column as {{name}}, and a brace twice.", text);
      }
      columns_.emplace_back(text.substr(1, end - 1));
      literals_.emplace_back();
      length = end + 1;
    } else {
      literals_.back() += text[0];
    }
    text.remove_prefix(length);
  }
  if (columns_.empty()) throw InputError("--prompt-format names no column. Write one as {{name}}.");
}

std::string PromptFormat::fill(FunctionRef<std::string(const std::string&)> cell) const {
  std::string text = literals_[0];
  for (size_t index = 0; index < columns_.size(); ++index) text += cell(columns_[index]) + literals_[index + 1];
  return text;
}

std::string PromptFormat::wrap(const std::string& question) const {
  return !wraps() || (question.starts_with(before()) && question.ends_with(after())) ? question
                                                                                     : before() + question + after();
}

}  // namespace stagecoach
