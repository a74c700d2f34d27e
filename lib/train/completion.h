#pragma once

#include "text/chat_template.h"
#include "train/whole_model.h"

namespace stagecoach {

/// A whole model in this process, writing text.
class Completer {
 public:
  using Sink = FunctionRef<void(std::string_view)>;

  /// `source` must outlive it.
  Completer(const ModelSource& source, CompletionSettings settings) : whole_(source, settings) {}

  /// Both give `sink` the new text as it comes, and return false if the model's positions ran out first.
  bool continue_text(std::string_view prompt, Sink sink);
  bool reply(const ChatTemplate& chat, std::span<const Message> messages, Sink sink);

 private:
  bool generate(const std::vector<Token>& prompt, const std::string& stop_text, Sink sink);

  WholeModel whole_;
  size_t draws_ = 0;
};

}  // namespace stagecoach
