#pragma once

#include "model/generator.h"
#include "train/whole_model.h"

namespace stagecoach {

struct Prompt {
  /// Its record's place in the data, which fixes its sampling.
  size_t number = 0;
  bool chat = false;
  std::span<const Token> tokens;
};

struct Answer {
  std::string text;
  /// It met the limit of tokens or positions, and not its end.
  bool cut = false;
};

/// What is known of all the prompts beforehand.
struct PromptOutline {
  /// Every prompt starts with it, and is longer.
  std::span<const Token> shared;
  size_t longest = 0;
  /// What the caller will hold of them, and of their records.
  size_t held_bytes = 0;
};

/// Answers many prompts at once. No answer depends, in any bit, on the other prompts or on the shared start.
class Answerer {
 public:
  /// `end_of_turn` ends the answers of chats. Throws an `InputError` if the longest prompt does not fit the budget.
  Answerer(const ModelSource& source, const CompletionSettings& settings, const PromptOutline& prompts,
           std::string end_of_turn);

  std::vector<Answer> answer(std::span<const Prompt> prompts);

 private:
  size_t expected_bytes(size_t prompt_tokens) const;
  void answer_together(std::span<const Prompt> prompts, std::span<Answer> answers);
  /// Returns whether that ends the answer.
  bool extend(const Prompt& prompt, Token token, std::string& text) const;

  WholeModel whole_;
  Generator generator_;
  Continuation shared_;
  std::string end_of_turn_;
  size_t bytes_of_one_token_ = 0;
  size_t room_bytes_ = 0;
};

}  // namespace stagecoach
