#pragma once

#include <span>
#include <string>

#include "model/layers/layer.h"

namespace stagecoach {

/// What a router decided for a microbatch, as kernels/routing.h describes it.
struct Choices {
  /// From I on, the logits' gradient.
  Tensor probabilities;
  Tensor experts;
  Tensor plain_weights;
  /// Only if the router scales them.
  Tensor scaled_weights;
  Tensor rows;
  Tensor starts;

  std::span<const float> weights() const { return (scaled_weights.empty() ? plain_weights : scaled_weights).floats(); }
  /// Among the sorted rows.
  Range rows_of(size_t expert) const {
    return {static_cast<size_t>(starts.tokens()[expert]), static_cast<size_t>(starts.tokens()[expert + 1])};
  }
  size_t memory_bytes() const { return bytes_in(probabilities, experts, plain_weights, scaled_weights, rows, starts); }
};

/// Chooses each token's experts. It multiplies in float32 under any precision, since a rounding changes the choice.
/// LoRA leaves it alone.
class Router {
 public:
  Router(Layer& owner, const std::string& prefix, const RouterSpec& spec, size_t experts);

  Choices choose(ConstMatrix x, const LayerContext& context) const;
  /// Returns x's gradient. It uses up `grad_weights`, which has a number for each slot.
  Tensor backward_input(Choices& choices, std::span<float> grad_weights, const LayerContext& context);
  void backward_weight(ConstMatrix x, const Choices& choices, const Workspace& workspace);

  /// Of its `Choices`.
  size_t kept_bytes(size_t tokens) const;

 private:
  size_t experts() const { return weight_.shape.rows; }
  bool scales() const { return expert_scales_ || scale_ != 1; }
  float scale_of(Token expert) const;

  Layer& owner_;
  Routing routing_;
  float logit_scale_;
  float scale_;
  Parameter& weight_;
  Parameter* bias_;
  Parameter* favour_;
  Parameter* expert_scales_;
};

}  // namespace stagecoach
