#pragma once

#include "base/function_ref.h"
#include "infer/sampling.h"
#include "runtime/generator.h"
#include "runtime/whole_model.h"

namespace stagecoach {

struct GenerationSettings {
  size_t max_tokens = 128;
  Sampling sampling{.temperature = 1, .top_k = 50};
  std::uint64_t seed = 0;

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
  std::string text;
  FinishReason finish = FinishReason::kStop;
  /// Those that were drawn, with any that ended it.
  size_t tokens = 0;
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
  /// Is given a prompt's index, and more of its answer in whole characters.
  using Sink = FunctionRef<void(size_t prompt, std::string_view text)>;

  /// `whole` must outlive it. Prompts are prefilled `piece` tokens at a time, and the cuts can change the rounding.
  Answerer(WholeModel& whole, const GenerationSettings& settings, size_t piece, std::string end_of_turn);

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
  };

  size_t expected_bytes(size_t prompt_tokens) const;
  void answer_together(std::span<const Prompt> prompts, Range some, std::span<Answer> answers, Sink sink);
  /// Adds the token's text, and returns whether that ends the answer.
  bool extend(PromptKind kind, Token token, Progress& progress, std::string& text) const;
  /// How much of an unfinished answer can no longer change.
  size_t settled_bytes(PromptKind kind, std::string_view text) const;

  WholeModel& whole_;
  GenerationSettings settings_;
  size_t piece_;
  Generator generator_;
  Continuation shared_;
  std::string end_of_turn_;
  size_t bytes_of_one_token_ = 0;
  size_t room_bytes_ = 0;
};

}  // namespace stagecoach
