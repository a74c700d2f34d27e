#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_reader.h"
#include "data/reading_options.h"

namespace stagecoach {

void take_columns(Arg argument, std::map<std::string, std::string>& columns) {
  for (Arg item : argument.items()) {
    const size_t equals = item.word().find('=');
    const std::string role = lower_case(trim(item.word().substr(0, equals)));
    const bool known = std::ranges::count(std::array{"text", "prompt", "completion", "system", "messages", "chosen",
                                                     "rejected", "label", "text_pair", "query", "positive", "negative"},
                                          role) > 0;
    if (!known || equals == std::string::npos || trim(item.word().substr(equals + 1)).empty() ||
        !columns.emplace(role, item.word().substr(equals + 1)).second) {
      argument.refuse(
          "ROLE=NAME for some of the roles text, prompt, completion, system, messages, chosen, rejected, label, "
          "text_pair, query, positive and negative, each once");
    }
  }
  const size_t preferences = columns.contains("chosen") || columns.contains("rejected") ? 1 : 0;
  const size_t pairs = columns.contains("completion") || (columns.contains("prompt") && preferences == 0) ? 1 : 0;
  if (pairs + preferences + columns.count("text") + columns.count("messages") > 1) {
    argument.refuse("only one of these: text; prompt and completion; messages; prompt, chosen and rejected");
  }
}

std::string read_system_file(Arg argument) {
  std::string text = replace_all(replace_all(read_text(argument.text(), 16 * kMiB), "\r\n", "\n"), "\r", "\n");
  if (trim(text).empty()) throw InputError("--system-file {} is empty.", argument.text());
  return text.erase(text.find_last_not_of(" \t\n") + 1);
}

}  // namespace stagecoach
