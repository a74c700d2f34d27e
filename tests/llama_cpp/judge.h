#pragma once

#include <fmt/core.h>

#include <set>

#include "e2e/commands.h"
#include "support/gguf_inputs.h"
#include "text/chat_template.h"

namespace stagecoach::test {

/// A folder with a model whose every weight is random, gains and biases too, and llama.cpp's view of its export.
/// llama.cpp's programs are those in the folder $LLAMA_CPP.
class JudgedModel {
 public:
  explicit JudgedModel(const Json& config);

  const Scratch& folder() const { return folder_; }
  /// Replaces the last export, and returns the warnings.
  std::string export_as(const std::string& type = "f32");

  /// With the BOS, if a prompt gets one.
  std::vector<Token> served_ids(const std::string& text) const;
  /// Of the prompt that llama.cpp makes of the chat template.
  std::vector<Token> served_chat_ids(const std::string& system, const std::string& question) const;
  /// The tokens at which it ends an answer.
  std::set<Token> served_ends() const;

  // The mean loss on the second half of a text's first `length` bytes, which is all that `llama-perplexity` scores.
  double served_loss(size_t length) const;
  double own_loss(size_t length) const;

 private:
  Outcome run_on_export(const std::string& program, const Words& options) const;
  /// Its log, which reaches at least to `line`.
  std::string log_of(const std::string& program, const Words& options, std::string_view line) const;

  Scratch folder_;
  Scratch work_;
};

}  // namespace stagecoach::test
