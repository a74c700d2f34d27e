#pragma once

#include "model/model.h"

namespace stagecoach {

/// Continues one sequence on a model whose layers are all here, which keep in a cache what they need of earlier tokens.
class Generator {
 public:
  /// The sequence may grow to the model options' positions.
  Generator(const Model& model, Workspace workspace);

  /// Appends `tokens`, and returns the logits of the token after them: [1, vocabulary].
  Tensor feed(std::span<const Token> tokens);

 private:
  Tensor run_layers(std::span<const Token> tokens);

  const Model& model_;
  TokenRows token_rows_;
  StepContext step_;
  Slots cache_;
  size_t position_ = 0;
};

}  // namespace stagecoach
