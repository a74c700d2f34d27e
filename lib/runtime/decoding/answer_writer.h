#pragma once

#include "formats/model_source.h"
#include "runtime/decoding/answer.h"
#include "text/tokenizer.h"

namespace stagecoach {

/// An answer that is being written.
struct AnswerDraft {
  Answer answer{};
  /// What the model is to read next, and how many tokens it will then have read.
  std::vector<Token> unread{};
  size_t length = 0;
  bool ended = false;

  bool has_text = false;
  LabelSet::Choice choice{};
  /// For each token: where its text ends, and its log-probability.
  std::vector<std::pair<size_t, double>> drawn{};
};

/// Turns logits into answers: it draws the tokens, decodes them, and knows where an answer ends. It runs no model.
class AnswerWriter {
 public:
  /// Reading the tokenizer takes much memory for a moment, so make this before loading any weights.
  AnswerWriter(const ModelSource& source, const GenerationSettings& settings, size_t positions);

  void set_form(AnswerForm form);
  void set_sampling(const Sampling& sampling) { settings_.sampling = sampling; }

  const Tokenizer& tokenizer() const { return tokenizer_; }
  /// The most tokens that the model reads for such a prompt.
  size_t longest_for(size_t prompt_tokens) const { return std::min(prompt_tokens + settings_.max_tokens, positions_); }

  /// It may have ended already, if there is only one label.
  AnswerDraft start(const Prompt& prompt) const;
  /// Takes the next token of the prompt's `sample`th answer.
  void take(const Prompt& prompt, size_t sample, std::span<const float> logits, AnswerDraft& draft) const;
  /// How much of its text, reasoning included, can no longer change.
  size_t settled_bytes(PromptKind kind, const AnswerDraft& draft) const;
  /// Of one that has ended, with the reasoning set apart.
  Answer conclude(PromptKind kind, AnswerDraft draft) const;

 private:
  void take_free(PromptKind kind, std::span<const float> logits, double draw, AnswerDraft& draft) const;
  /// Adds the tokens that all of its open labels go on with.
  void follow_labels(PromptKind kind, AnswerDraft& draft) const;
  /// Adds the token's text, and returns whether that ends the answer.
  bool extend(PromptKind kind, Token token, AnswerDraft& draft) const;

  Tokenizer tokenizer_;
  std::vector<Token> stop_tokens_;
  GenerationSettings settings_;
  AnswerForm form_;
  size_t positions_;
};

}  // namespace stagecoach
