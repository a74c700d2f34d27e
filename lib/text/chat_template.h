#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace stagecoach {

struct Message {
  std::string role;  ///< "system", "user" or "assistant"
  std::string content;
};

/// A stretch of a chat's text. The reply is an assistant's turn with its end marker, and may be empty.
struct Exchange {
  std::string context;
  std::string reply;
};

struct ChatFormat;

/// One of the known ways to write a chat as text. No Jinja is run.
class ChatTemplate {
 public:
  /// With an empty `name`, recognises the model's own template. An unknown one is an `InputError`.
  static ChatTemplate load(const fs::path& model_folder, std::string_view name);

  std::string_view name() const;
  /// The chat, then the start of the assistant's next turn. It includes any BOS: give it to `Tokenizer::encode`.
  std::string prompt(std::span<const Message> messages) const;
  /// The finished chat, cut after each assistant's turn.
  std::vector<Exchange> exchanges(std::span<const Message> messages) const;
  /// Such as "<|im_end|>".
  std::string end_of_turn() const;
  /// A template with which `transformers` writes the same text.
  std::string jinja() const;

 private:
  explicit ChatTemplate(const ChatFormat& format) : format_(&format) {}

  const ChatFormat* format_;
};

std::vector<std::string> chat_template_names();

}  // namespace stagecoach
