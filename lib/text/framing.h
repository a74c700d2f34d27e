#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "text/model_use.h"
#include "text/value.h"

namespace stagecoach {

/// How a model was trained to be asked. It is kept in stagecoach.json, beside the weights.
struct Framing {
  /// Empty for a model that has no such record.
  std::string task{};
  /// A column's name for each role.
  std::map<std::string, std::string> columns{};
  std::string prompt_format{};
  /// Whether a plain prompt is the user's turn of a chat.
  std::optional<bool> chat{};
  std::optional<std::string> system{};
  /// Such as "enable_thinking".
  Dict template_arguments{};
  /// The answers, in order, if they were a closed set.
  std::vector<std::string> labels{};
  /// Of a classifier.
  std::optional<LabelKind> label_kind{};
  /// The added tokens that were learnt inside answers.
  std::vector<std::string> answer_tokens{};

  /// Whether it was trained on prompts and their answers, and not on plain text.
  bool answers_prompts() const { return !task.empty() && task != "text" && !reads_whole_texts(); }
  bool reads_whole_texts() const {
    return task == to_string(ModelUse::kClassify) || task == to_string(ModelUse::kEmbed);
  }

  /// An empty one if the folder records none. A damaged record is an `InputError`.
  static Framing read(const fs::path& folder);
  /// Sets its keys in the folder's record, and keeps any others. An empty one writes nothing.
  void write(const fs::path& folder) const;
};

}  // namespace stagecoach
