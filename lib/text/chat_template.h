#pragma once

#include <ctime>
#include <memory>
#include <span>

#include "base/file.h"
#include "text/builtin_templates.h"
#include "text/chat.h"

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

/// The wall clock as seconds that read the same in any time zone, for the dates that templates write.
std::time_t local_clock();

/// Writes chats as text, as `transformers` would. Any number of threads may use one at once.
class ChatTemplate {
 public:
  /// `name` is a built-in template's or a file's, or empty for the model's own. Any fault is an `InputError`.
  static ChatTemplate load(const fs::path& model_folder, std::string_view name, std::time_t clock = local_clock());

  /// Such as "chatml" or "model's own".
  const std::string& name() const;
  const std::string& jinja() const;
  /// Such as "<|im_end|>". Empty if it ends the last answer with nothing.
  std::string end_of_turn() const;

  /// The chat, then the start of the assistant's next turn. It includes any BOS: give it to `Tokenizer::encode`.
  std::string prompt(const Chat& chat) const;
  std::string prompt(std::span<const Message> messages) const;
  WrittenChat write(const Chat& chat) const { return write(chat, adapt(chat), edges_as_found); }

  // The two halves of that.

  /// With its tool calls, reasoning and contents in the forms that this template reads.
  Chat adapt(const Chat& chat) const;
  WrittenChat write(const Chat& chat, const Chat& adapted, EdgeRule edges) const;

 private:
  class Program;

  const Program& program_for(const Chat& chat) const {
    return chat.tools.truthy() && for_tools_ ? *for_tools_ : *usual_;
  }

  std::shared_ptr<const Program> usual_;
  /// Some models have a second template, for chats with tools.
  std::shared_ptr<const Program> for_tools_;
};

}  // namespace stagecoach
