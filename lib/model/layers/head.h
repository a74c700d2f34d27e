#pragma once

#include "model/layers/norm.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {

/// The final norm and the logits, whose log-probabilities go to the step's `TokenObjective`. In training F only keeps
/// its input; I computes the logits and both gradients for a tile of targets at a time, so the whole logits never
/// exist.
class Head final : public Layer {
 public:
  Head(const ModelSpec& spec, const ModelOptions& options);

  /// Has no output. Outside training, it sets the tape's loss.
  Tensor forward(Tensor input, Tape& tape, const LayerContext& context) override;
  /// Takes no gradient, and sets the tape's loss.
  Tensor backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) override;
  LayerCost cost(const Workload& workload) const override;

  /// [tokens, vocabulary]
  Tensor logits(const Workspace& workspace, ConstMatrix input) const;

  /// [vocabulary, width]. If tied, also the embedding's.
  Parameter& table() { return table_; }
  /// For the embedding of a tied model: the rows of these tokens, and the way back for their gradients.
  void look_up(const Workspace& workspace, std::span<const Token> ids, Matrix rows) const;
  bool trains_rows() const { return table_.trainable() || !trained_tokens_.empty(); }
  void add_row_gradients(const Threads& threads, std::span<const Token> ids, ConstMatrix gradients);

 private:
  /// Some predictions: their rows of the input, labels, weights in the gradient, and the place for their
  /// log-probabilities.
  struct Tile {
    std::span<const Token> rows;
    std::span<const Token> labels;
    std::span<const float> weights;
    std::span<float> log_probs;
  };

  /// Both write the targets' rows of `grad_input`, unless that is empty.
  double loss(ConstMatrix input, const LayerContext& context, Matrix grad_input);
  void score(ConstMatrix input, const Tile& tile, const LayerContext& context, Matrix grad_input);
  /// Scales the logits by way of their factor, which is smaller. The same serves its gradient.
  void scale(const Threads& threads, Matrix normed) const;

  Norm norm_;
  Parameter& table_;
  TrainedTokens trained_tokens_;
};

}  // namespace stagecoach
