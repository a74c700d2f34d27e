#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/answer_kind.h"
#include "data/records/record_parser.h"
#include "text/chat_template.h"

namespace stagecoach {

/// The most labels that a closed set has, and the most bytes of one.
inline constexpr size_t kMostLabels = 1000;
inline constexpr size_t kMostLabelBytes = 120;

/// Nothing unless the text is a JSON object or list, which may stand in a Markdown code block.
std::optional<Value> json_in_answer(std::string_view text);

/// Finds what the answers of some records have in common, and what their chats share, in bounded memory.
class AnswerSurvey {
 public:
  /// `chats` is null unless the record is a chat.
  void add(const ParsedRecord& record, const ChatTemplate* chats);
  /// The two halves of that.
  void add_prompt(const ParsedRecord& record, const ChatTemplate* chats);
  void add_answer(std::string_view text);

  /// The closed set that the answers come from, in order, or nothing. It takes in the `known` one if the two overlap.
  std::vector<std::string> labels(const std::vector<std::string>& known = {}) const;
  AnswerKind kind(const std::vector<std::string>& known = {}) const;
  /// What a model that learns these records is to remember, but for its task, its columns and its tokens.
  Framing framing(const Reading& reading) const;

 private:
  size_t answers_ = 0;
  size_t json_answers_ = 0;
  /// Until there are too many, or one could be no label.
  std::optional<std::map<std::string, size_t, std::less<>>> counts_{std::in_place};
  bool preferences_ = false;
  bool plain_prompts_ = false;
  size_t chats_ = 0;
  /// What all chats so far have.
  std::optional<std::string> system_;
  Dict variables_;
};

}  // namespace stagecoach
