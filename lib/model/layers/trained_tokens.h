#pragma once

#include "model/layers/layer.h"

namespace stagecoach {

/// What `peft` adds to a table's module to name its trained rows.
inline constexpr std::string_view kTrainedRowsSuffix = ".token_adapter.trainable_tokens_delta";

/// Row i of `rows` replaces that of tokens[i], if that is in `piece`, which is a table from `first_row` on.
void replace_rows(std::span<const Token> tokens, ConstMatrix rows, size_t first_row, Matrix piece);

/// The rows that take the place of a frozen table's own, for `LoraSettings::tokens`. Without any, it does nothing.
class TrainedTokens {
 public:
  TrainedTokens() = default;
  TrainedTokens(Layer& owner, Parameter& table);

  bool empty() const { return tokens_.empty(); }

  // For a look-up, whose row i is for ids[i].
  void overlay(std::span<const Token> ids, Matrix rows) const;
  void add_gradients(std::span<const Token> ids, ConstMatrix gradients) const;

  // For the head, where x is [targets, width] and the scores are [targets, vocabulary].
  void score(const Workspace& workspace, ConstMatrix x, Matrix scores) const;
  /// Moves their columns out of the scores' gradient, and adds to the rows' gradient.
  Tensor take_gradients(const Workspace& workspace, ConstMatrix x, Matrix grad_scores) const;
  /// Adds those columns' share of x's gradient.
  void add_input_gradient(const Threads& threads, const Tensor& taken, Matrix grad_x) const;
  size_t scratch_bytes(size_t targets, size_t threads) const;

 private:
  std::span<const Token> tokens_;
  Parameter* rows_ = nullptr;
};

}  // namespace stagecoach
