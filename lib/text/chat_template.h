#pragma once

#include <ctime>
#include <memory>
#include <span>

#include "base/file.h"
#include "text/builtin_templates.h"
#include "text/chat.h"
#include "text/reasoning.h"

namespace stagecoach {

struct Message {
  std::string role;
  std::string content;
};

struct WrittenChat {
  std::string text;
  /// The bytes of each learnt turn, with its end marker.
  std::vector<Range> targets;
  /// What the template left out or altered, such as "a system turn".
  std::vector<std::string> altered;
};

/// One learnt turn, after the very prompt that a server writes for it.
struct WrittenAnswer {
  /// The prompt, the answer, and for a chat's last answer whatever follows it.
  std::string text;
  Range target;
  /// As `WrittenChat::altered`.
  std::vector<std::string> altered{};
};

/// Each answer's prompt is written on its own, so the time grows with the square of their number.
inline constexpr size_t kMostAnswersInChat = 1000;

/// The wall clock as seconds that read the same in any time zone, for the dates that templates write.
std::time_t local_clock();

/// Writes chats as text, as `transformers` would. Any number of threads may use one at once.
class ChatTemplate {
 public:
  /// `name` is a built-in template's or a file's, or empty for the model's own. Any fault is an `InputError`.
  static ChatTemplate load(const fs::path& model_folder, std::string_view name, std::time_t clock = local_clock());

  /// With the special tokens of the model in that folder.
  static ChatTemplate of(std::string jinja, const fs::path& model_folder);

  /// Such as "chatml" or "model's own".
  const std::string& name() const;
  const std::string& jinja() const;
  /// Such as "<|im_end|>". Empty if it ends the last answer with nothing.
  std::string end_of_turn() const;

  /// The chat, then the start of the assistant's next turn. It includes any BOS: give it to `Tokenizer::encode`.
  std::string prompt(const Chat& chat) const;
  std::string prompt(std::span<const Message> messages) const;
  /// Visits the learnt turns in order.
  void write_answers(const Chat& chat, FunctionRef<void(WrittenAnswer)> visit) const;

  const ReasoningMarks& reasoning_marks() const;
  /// Whether it has a place for reasoning.
  bool knows_reasoning() const;
  /// Of an assistant's turn, from its own key or from its content.
  std::string_view reasoning_of(const Value& turn) const;
  /// Its content, without any reasoning.
  std::string_view answer_of(const Value& turn) const;
  /// Sets `kThinkingVariable` if the chat has reasoning, which the template's usual prompt would rule out.
  void allow_reasoning(Chat& chat) const;

  /// The whole chat at once, in which a template may write earlier turns otherwise than it did when they were the last.
  WrittenChat write(const Chat& chat) const { return write(chat, adapt(chat), edges_as_found); }

  // The two halves of that.

  /// With its tool calls, reasoning and contents in the forms that this template reads.
  Chat adapt(const Chat& chat) const;
  WrittenChat write(const Chat& chat, const Chat& adapted, EdgeRule edges) const;

 private:
  class Program;

  /// The last turn of `chat`, whose `adapt`ed form is `adapted`.
  WrittenAnswer write_last(const Chat& chat, Chat adapted) const;

  const Program& program_for(const Chat& chat) const {
    return chat.tools.truthy() && for_tools_ ? *for_tools_ : *usual_;
  }

  std::shared_ptr<const Program> usual_;
  /// Some models have a second template, for chats with tools.
  std::shared_ptr<const Program> for_tools_;
};

}  // namespace stagecoach
