#pragma once

#include "text/chat.h"
#include "text/reasoning.h"

namespace stagecoach {

/// What a template does, as found by having it write some small chats.
struct TemplateCapabilities {
  /// A template that is used only for chats with tools may fail on any other.
  TemplateCapabilities(ChatWriter write, bool needs_tools);

  /// `chat` in the form that the template reads. Anything that it would leave out is an `InputError` that names the
  /// key.
  Chat adapt(Chat chat) const;

  /// It reads a turn's content only as a list of parts.
  bool wants_parts = false;
  bool writes_tools = false;
  /// The forms of a call's arguments that it writes as they are meant.
  bool takes_argument_object = false;
  bool takes_argument_text = false;
  /// The key that it reads reasoning from, if any.
  std::string reasoning_key;
  ReasoningMarks reasoning;
  /// What its usual prompt ends with: the start of the reasoning, or an empty block of it.
  bool opens_reasoning = false;
  bool skips_reasoning = false;

  /// What closes an answer in the middle of a chat, at its end, and after a tool call. Any may be empty.
  std::string end_of_turn;
  std::string end_of_chat;
  std::string end_of_call;
  /// What it writes before an answer, if it ignores `add_generation_prompt`.
  std::string unprompted_header;

 private:
  void find_endings(ChatWriter write);
  void find_tools_and_reasoning(ChatWriter write);
  void find_reasoning_marks(ChatWriter write);
  Value adapt_call(const Value& call) const;
};

/// The length of the start that the two share, but never up to the middle of a character or of a marker like <think>.
size_t shared_start(std::string_view a, std::string_view b);

}  // namespace stagecoach
