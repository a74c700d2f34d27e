#pragma once

#include "base/function_ref.h"
#include "runtime/decoding/generator.h"
#include "runtime/decoding/label_set.h"
#include "runtime/decoding/sampling.h"
#include "runtime/hosted_model.h"
#include "text/reasoning.h"

namespace stagecoach {

struct GenerationSettings {
  size_t max_tokens = 128;
  Sampling sampling{.temperature = 1, .top_k = 50};
  std::uint64_t seed = 0;
  /// Unless the user chose how to sample, a model that a server would ask greedily is asked so.
  bool sampling_given = false;

  /// What a prompt's random numbers are derived from.
  RandomKey key() const { return RandomKey(seed).with("sampling"); }
};

/// What ends an answer, besides the model's own stop tokens.
enum class PromptKind : std::uint8_t {
  /// Nothing.
  kText,
  /// The tokenizer's end of text, which examples are trained to end with.
  kExample,
  /// That, and the chat template's end of turn.
  kChat,
  /// The same, where the prompt has begun the reasoning.
  kReasoning,
};

constexpr bool is_chat(PromptKind kind) { return kind == PromptKind::kChat || kind == PromptKind::kReasoning; }

/// What answers look like.
struct AnswerForm {
  /// The chat template's.
  std::string end_of_turn{};
  ReasoningMarks reasoning{};
  /// After a plain prompt, and in a chat.
  LabelSet plain_labels{};
  LabelSet chat_labels{};

  const LabelSet& labels_for(PromptKind kind) const { return is_chat(kind) ? chat_labels : plain_labels; }
};

struct Prompt {
  std::span<const Token> tokens;
  PromptKind kind = PromptKind::kText;
  /// Its token n is drawn with `key.uniform(first_draw + n)`.
  RandomKey key;
  size_t first_draw = 0;
};

enum class FinishReason : std::uint8_t { kStop, kMaxTokens, kPositions };

struct Answer {
  /// Without the reasoning.
  std::string text;
  FinishReason finish = FinishReason::kStop;
  /// Those that were drawn, with any that ended it.
  size_t tokens = 0;
  std::string reasoning{};
  /// The probability that the model gives to `text` and its end, or to this label among the labels.
  double confidence = 1;
};

/// What is known of all the prompts beforehand.
struct PromptOutline {
  /// Every prompt starts with it, and is longer.
  std::span<const Token> shared;
  size_t longest = 0;
  /// What the caller will hold of them, and of their records.
  size_t held_bytes = 0;
};

/// Writes all generated text. No answer depends, in any bit, on the other prompts or on the shared start.
class Answerer {
 public:
  /// Is given a prompt's index, and more of what the model writes, reasoning included, in whole characters.
  using Sink = FunctionRef<void(size_t prompt, std::string_view text)>;

  /// `whole` must outlive it. Prompts are prefilled `piece` tokens at a time, and the cuts can change the rounding.
  Answerer(WholeModel& whole, const GenerationSettings& settings, size_t piece, AnswerForm form);

  /// Lets it answer as many prompts at once as the budget holds, and prefills their shared start. Without this it takes
  /// one at a time. Throws an `InputError` if the longest prompt does not fit.
  void expect(const PromptOutline& prompts);

  std::vector<Answer> answer(std::span<const Prompt> prompts, Sink sink);

 private:
  /// An answer that is being written.
  struct Progress {
    size_t index = 0;
    Continuation sequence;
    /// The bytes that the sink has had.
    size_t shown = 0;
    bool has_text = false;
    LabelSet::Choice choice{};
    /// For each token: where its text ends, and its log-probability.
    std::vector<std::pair<size_t, double>> drawn{};
  };

  size_t expected_bytes(size_t prompt_tokens) const;
  void answer_together(std::span<const Prompt> prompts, Range some, std::span<Answer> answers, Sink sink);
  // Each takes the next token, and returns whether the answer has ended.
  bool take_free(const Prompt& prompt, std::span<const float> logits, Progress& progress, Answer& answer) const;
  bool take_label(const Prompt& prompt, std::span<const float> logits, Progress& progress, Answer& answer) const;
  /// Adds the tokens that all of its open labels go on with, and returns whether the answer has ended.
  bool follow_labels(PromptKind kind, Progress& progress, Answer& answer) const;
  /// Sets the reasoning of an answer that has ended apart, and its confidence.
  void conclude(PromptKind kind, const Progress& progress, Answer& answer) const;
  /// Adds the token's text, and returns whether that ends the answer.
  bool extend(PromptKind kind, Token token, Progress& progress, std::string& text) const;
  /// How much of an unfinished answer can no longer change.
  size_t settled_bytes(PromptKind kind, std::string_view text) const;

  WholeModel& whole_;
  GenerationSettings settings_;
  size_t piece_;
  Generator generator_;
  Continuation shared_;
  AnswerForm form_;
  size_t bytes_of_one_token_ = 0;
  size_t room_bytes_ = 0;
};

}  // namespace stagecoach
