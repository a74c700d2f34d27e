// The lines that `generate --data` writes, as examples: a record of any type, with the model's answer beside it.

#include <algorithm>

#include "base/strings.h"
#include "data/records/record_parser.h"

namespace stagecoach {
namespace {

/// Undoes what keeps a spreadsheet from running a cell as a formula.
Value without_apostrophes(const Value& cells) {
  Dict fields = cells.dict();
  for (auto& [name, cell] : fields) {
    if (!cell.is_string() || !cell.string().starts_with('\'')) continue;
    const std::string text = cell.string().substr(1);
    if (trim(text).find_first_of("=+-@") == 0) cell = text;
  }
  return Value(std::move(fields));
}

}  // namespace

bool RecordParser::is_from_generate() const {
  // The file may also hold ordinary records.
  return is_generated(columns_) && columns_.find(record_, "finish_reason").truthy() && !reading_.asking;
}

bool RecordParser::holds_generated() const {
  return is_from_generate() &&
         (!columns_.is_mapped("completion") || Columns::fold(columns_.name_of("completion")) == "output");
}

bool RecordParser::skips_generated() {
  if (!is_from_generate()) return false;
  if (!holds_generated()) {
    warnings_.add(path_, "the answers that generate wrote are not used, since --columns names another completion.");
    return false;
  }
  const bool cut = lower_case(trim(to_text(take("finish_reason")))) == "length";
  if (!cut && !trim(to_text(columns_.find(record_, "output"))).empty()) return false;
  warnings_.add(path_, cut ? "answers that --max-tokens cut short are left out, or they would teach the model to stop "
                             "there."
                           : "empty answers are left out.");
  return true;
}

Content RecordParser::generated() {
  for (const char* key : {"confidence", "expected_output"}) columns_.use(key);
  if (record_.cells) record_.fields = without_apostrophes(record_.fields);
  const std::string answer = columns_.is_mapped("completion") ? "completion" : "output";
  const bool names_prompt = columns_.is_mapped("prompt") || !reading_.prompt_format.empty();

  Content content;
  if (!names_prompt && (has("messages") || has("conversations"))) {
    Chat chat = messages(has("messages") ? "messages" : "conversations");
    if (is_assistant(chat.turns.back())) chat = chat.first(chat.turns.size() - 1);
    // The earlier turns were not the teacher's.
    std::fill(chat.learnt.begin(), chat.learnt.end(), false);
    add_answer(answer, chat);
    content = std::move(chat);
  } else if (!names_prompt && !has("prompt") && has("instruction")) {
    content = alpaca(answer);
  } else {
    content = pair(answer, !names_prompt && !has("prompt") && has("text") ? "text" : "prompt");
  }

  if (Chat* chat = std::get_if<Chat>(&content); chat && take("reasoning").truthy()) {
    chat->turns.back() = chat->turns.back().with("reasoning_content", take("reasoning"));
  }
  return content;
}

}  // namespace stagecoach
