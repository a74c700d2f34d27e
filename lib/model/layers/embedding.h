#pragma once

#include "model/layers/layer_inputs.h"
#include "model/layers/norm.h"
#include "model/layers/table_adapter.h"
#include "model/layers/trained_tokens.h"

namespace stagecoach {

/// Token ids to vectors. A tied table belongs to the head, and its rows come through `StepContext::token_rows`.
/// The backward is too little work to split, so I does it all.
class Embedding final : public Layer {
 public:
  Embedding(const ModelSpec& spec, const ModelOptions& options);

  Tensor forward(Tensor input, Tape& tape, const LayerContext& context) override;
  Tensor backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) override;
  LayerCost cost(const Workload& workload) const override;

 private:
  bool trains_any() const { return std::ranges::any_of(parameters(), &Parameter::trainable); }
  /// Where each token's vector is in the table or the step's rows.
  Tensor rows_of(const Tensor& tokens, const LayerContext& context) const;

  /// The vectors before any norm. They are cheap enough to make again for its backward.
  Tensor sum_for(const Tensor& input, const LayerContext& context) const;
  void norm_backward(const Tensor& input, Matrix grad, const LayerContext& context);

  Parameter* tokens_ = nullptr;
  Parameter* positions_ = nullptr;
  Parameter* types_ = nullptr;
  std::optional<Norm> norm_;
  TrainedTokens trained_tokens_;
  TableAdapter adapter_;
  std::optional<LayerInputs> layer_inputs_;
};

}  // namespace stagecoach
