#pragma once

#include "base/console.h"
#include "infer/answerer.h"
#include "infer/inference_settings.h"
#include "text/chat_template.h"

namespace stagecoach {

/// Prompts that come one at a time, in one process, with each answer given out as it is written.
class Conversation {
 public:
  using Sink = FunctionRef<void(std::string_view)>;

  /// Finds and loads the model. With `chat`, the prompts are the user's turns of one chat.
  Conversation(const Console& console, const InferenceSettings& settings, const GenerationSettings& generation,
               bool chat);

  /// Continues the text, or answers the turn.
  FinishReason answer(const std::string& prompt, Sink sink);

 private:
  std::vector<Token> encode_text(std::string_view prompt) const;

  ModelSource source_;
  std::optional<ChatTemplate> chat_;
  WholeModel whole_;
  Answerer answerer_;
  std::vector<Message> messages_;
  RandomKey key_;
  size_t draws_ = 0;
};

}  // namespace stagecoach
