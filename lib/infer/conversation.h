#pragma once

#include "base/console.h"
#include "infer/inference_settings.h"
#include "runtime/decoding/answerer.h"
#include "text/chat_template.h"

namespace stagecoach {

/// The model for prompts in one process, with the head that answers.
ModelSource find_to_converse(const Console& console, const InferenceSettings& settings);

/// What a classifier says of one text.
std::string classify_alone(const Console& console, const ModelSource& source, const InferenceSettings& settings,
                           const std::string& text);

/// Prompts that come one at a time, in one process, with each answer given out as it is written.
class Conversation {
 public:
  using Sink = FunctionRef<void(std::string_view)>;

  /// Loads the model. The prompts are the user's turns of one chat if the settings say so, or if the model
  /// was trained on chats.
  Conversation(const Console& console, ModelSource source, const InferenceSettings& settings,
               const GenerationSettings& generation);

  /// Continues the text, or answers the turn.
  FinishReason answer(const std::string& prompt, Sink reasoning, Sink text);

 private:
  Answerer make_answerer(const Console& console, const InferenceSettings& settings, GenerationSettings generation);
  std::vector<Token> encode_text(std::string_view prompt) const;

  ModelSource source_;
  DataOptions options_;
  std::optional<ChatTemplate> template_;
  WholeModel whole_;
  Answerer answerer_;
  Chat chat_;
  RandomKey key_;
  size_t draws_ = 0;
};

}  // namespace stagecoach
