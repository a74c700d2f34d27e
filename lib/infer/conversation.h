#pragma once

#include "base/console.h"
#include "infer/inference_settings.h"
#include "runtime/decoding/answerer.h"
#include "runtime/decoding/decoding_model.h"
#include "text/chat_template.h"

namespace stagecoach {

/// The model for prompts that come one at a time, with the head that answers. Every rank calls it.
ModelSource find_to_converse(World& world, const Console& console, const InferenceSettings& settings);

/// What a classifier says of one text, in one process.
std::string classify_alone(const Console& console, const ModelSource& source, const InferenceSettings& settings,
                           const std::string& text);

/// Prompts that come one at a time on rank 0, with each answer given out as it is written. Other ranks take part only
/// if the model does not fit on one.
class Conversation {
 public:
  using Sink = FunctionRef<void(std::string_view)>;

  /// Loads the model, on every rank. The prompts are the user's turns of one chat if the settings say so, or if the
  /// model was trained on chats. The ranks' plan leaves room for `first_prompt`, which may be empty.
  Conversation(World& world, const Console& console, ModelSource source, const InferenceSettings& settings,
               const GenerationSettings& generation, std::string_view first_prompt);

  // On rank 0.
  /// Continues the text, or answers the turn.
  FinishReason answer(const std::string& prompt, Sink reasoning, Sink text);
  /// The same with all its samples, which cannot be shown as they are written. The chat goes on from the first.
  std::vector<Answer> answer(const std::string& prompt);
  /// Lets the other ranks go.
  void end();

  /// On the other ranks: runs their layers until then.
  void serve();

 private:
  AnswerWriter make_writer(const Console& console, const InferenceSettings& settings, GenerationSettings generation);
  std::vector<Token> encode_text(std::string_view prompt) const;
  Prompt pose(const std::string& prompt);
  std::vector<Answer> ask(Prompt prompt, Sink sink);

  World& world_;
  ModelSource source_;
  DataOptions options_;
  std::optional<ChatTemplate> template_;
  AnswerWriter writer_;
  DecodingModel model_;
  Answerer answerer_;
  Chat chat_;
  GenerationSettings generation_;
  size_t draws_ = 0;
};

}  // namespace stagecoach
