#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/numbers.h"

// What a model is for, and how a classifier or an embedding model takes its texts.

namespace stagecoach {

enum class ModelUse : std::uint8_t { kGenerate, kClassify, kEmbed };

/// As `--task` spells it.
constexpr std::string_view to_string(ModelUse use) {
  return use == ModelUse::kGenerate ? "generate" : use == ModelUse::kClassify ? "classify" : "embed";
}

/// What a classifier says of a text.
enum class LabelKind : std::uint8_t { kOne, kSeveral, kNumber };

/// As `transformers` spells it.
constexpr std::string_view problem_type(LabelKind kind) {
  return kind == LabelKind::kOne       ? "single_label_classification"
         : kind == LabelKind::kSeveral ? "multi_label_classification"
                                       : "regression";
}

constexpr std::optional<LabelKind> kind_of_problem(std::string_view type) {
  for (const LabelKind kind : {LabelKind::kOne, LabelKind::kSeveral, LabelKind::kNumber}) {
    if (type == problem_type(kind)) return kind;
  }
  return std::nullopt;
}

inline constexpr size_t kMostClassifierLabels = 100'000;

/// What a classifier's outputs mean.
struct LabelScheme {
  /// Absent for a lone output whose config does not say how it was trained, as with most rerankers.
  std::optional<LabelKind> kind{};
  /// One for each output. Empty for a model that is no classifier.
  std::vector<std::string> names{};

  /// Its one output is given as it is: a number, or the logit of a yes.
  bool is_score() const { return names.size() == 1; }
  bool operator==(const LabelScheme&) const = default;
};

struct TextRules {
  /// The most ids of a text, where the tokenizer or sentence-transformers allows fewer than the model has positions.
  size_t longest = SIZE_MAX;
  /// A text that is too long loses its start, and not its end.
  bool cuts_start = false;
  bool has_token_types = false;
  /// A decoder's classifier reads the last token that is not this padding.
  std::optional<Token> skipped_end{};

  // These are sentence-transformers' own.
  bool lowercases = false;
  /// Text to put before a text, by name.
  std::map<std::string, std::string> prompts{};
  std::string default_prompt{};
  bool pools_prompt = true;

  /// The first of these that the model has, or else its default one. Empty for none.
  std::string prompt(std::initializer_list<const char*> names = {}) const {
    for (const char* name : names) {
      if (prompts.contains(name)) return prompts.at(name);
    }
    return prompts.contains(default_prompt) ? prompts.at(default_prompt) : "";
  }
  std::string query_prompt() const { return prompt({"query"}); }
  std::string document_prompt() const { return prompt({"document", "passage", "corpus"}); }
};

}  // namespace stagecoach
