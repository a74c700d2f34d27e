#pragma once

#include "model/layers/norm.h"

namespace stagecoach {

/// One layer of a `SequenceHead`, with its parameters in `owner`. It has a row for each sequence, which is so little
/// work that it is always float32.
class Dense {
 public:
  struct Saved {
    Tensor input;
    /// The linear layer's result, and the activation's.
    Tensor expanded;
    Tensor activated;
    Tensor statistics;
  };

  /// `spec` must outlive it.
  Dense(Layer& owner, const DenseSpec& spec, size_t inputs, Role role);

  /// `dropout` masks the rows of `sequences`, one for each.
  Tensor forward(const Workspace& workspace, Tensor x, Dropout dropout, Sequences sequences, Saved& saved) const;
  /// Adds to the parameters' gradients, and returns the input's.
  Tensor backward(const Workspace& workspace, Tensor grad, Dropout dropout, Sequences sequences, Saved& saved);

  const DenseSpec& spec() const { return spec_; }
  /// [outputs, inputs]
  Matrix weight() { return weight_.value.matrix(); }
  /// Empty if it has none.
  std::span<float> bias() { return bias_ ? bias_->value.floats() : std::span<float>(); }

 private:
  const DenseSpec& spec_;
  Parameter& weight_;
  Parameter* bias_ = nullptr;
  std::optional<Norm> norm_;
};

}  // namespace stagecoach
