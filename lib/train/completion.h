#pragma once

#include "model/files/model_source.h"
#include "model/sampling.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace stagecoach {

struct CompletionSettings {
  size_t max_tokens = 128;
  Sampling sampling{.temperature = 1, .top_k = 50};
  std::uint64_t seed = 0;
  size_t threads = 1;
  Precision precision = Precision::kF32;
  size_t base_bits = 0;
};

/// A whole model in this process, writing text.
class Completer {
 public:
  using Sink = FunctionRef<void(std::string_view)>;

  /// `source` must outlive it.
  Completer(const ModelSource& source, CompletionSettings settings);

  /// Both give `sink` the new text as it comes, and return false if the model's positions ran out first.
  bool continue_text(std::string_view prompt, Sink sink);
  bool reply(const ChatTemplate& chat, std::span<const Message> messages, Sink sink);

 private:
  bool generate(const std::vector<Token>& prompt, const std::string& stop_text, Sink sink);

  const ModelSource& source_;
  CompletionSettings settings_;
  Tokenizer tokenizer_;
  BufferPool weights_;
  BufferPool activations_;
  Model model_;
  std::vector<Token> stop_tokens_;
  size_t draws_ = 0;
};

}  // namespace stagecoach
