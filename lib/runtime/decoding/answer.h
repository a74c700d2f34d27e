#pragma once

#include <string>
#include <vector>

#include "base/random.h"
#include "runtime/decoding/label_set.h"
#include "runtime/decoding/sampling.h"
#include "text/reasoning.h"

namespace stagecoach {

struct GenerationSettings {
  size_t max_tokens = 128;
  Sampling sampling{.temperature = 1, .top_k = 50};
  std::uint64_t seed = 0;
  /// Unless the user chose how to sample, a model that a server would ask greedily is asked so.
  bool sampling_given = false;
  /// Answers for each prompt.
  size_t samples = 1;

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
  std::vector<Token> tokens;
  PromptKind kind = PromptKind::kText;
  RandomKey key{};
  size_t first_draw = 0;
  /// How many answers it gets.
  size_t samples = 1;

  /// For the token at that place of an answer.
  double draw(size_t sample, size_t place) const {
    return (sample == 0 ? key : key.with(sample)).uniform(first_draw + place);
  }
};

enum class FinishReason : std::uint8_t { kStop, kMaxTokens, kPositions };

struct Answer {
  /// Without the reasoning.
  std::string text;
  FinishReason finish = FinishReason::kStop;
  /// Those that were drawn, with any that ended it.
  std::vector<Token> tokens{};
  std::string reasoning{};
  /// The probability that the model gives to `text` and its end, or to this label among the labels.
  double confidence = 1;
};

}  // namespace stagecoach
