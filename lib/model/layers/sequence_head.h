#pragma once

#include "model/layers/dense.h"
#include "model/layers/pooling.h"

namespace stagecoach {

/// Any final norm, the pooling, and a few dense layers, whose row for each sequence goes to the step's
/// `SequenceObjective`. In training F only keeps its input, and I does the rest.
class SequenceHead final : public Layer {
 public:
  /// `head` must outlive it.
  SequenceHead(const ModelSpec& spec, const ModelOptions& options, const SequenceHeadSpec& head);

  /// Has no output. Outside training, it writes to the step's `readout`.
  Tensor forward(Tensor input, Tape& tape, const LayerContext& context) override;
  /// Takes no gradient, and sets the tape's loss.
  Tensor backward_input(Tensor grad_output, Tape& tape, const LayerContext& context) override;
  LayerCost cost(const Workload& workload) const override;

  size_t pooled_width() const { return head_.pooling.size() * spec().width; }
  size_t outputs() const { return head_.outputs(spec().width); }
  std::span<Dense> dense() { return dense_; }

 private:
  struct Saved {
    Tensor normed;
    Tensor statistics;
    /// Of the rows as sequences of one token.
    std::vector<size_t> offsets;
    std::vector<Dense::Saved> dense;
    /// Before they were scaled to 1.
    std::vector<float> lengths;
  };

  static PooledRows rows_of(ConstMatrix all, const LayerContext& context, size_t sequence);
  Range cols_of(size_t pooling) const { return {pooling * spec().width, (pooling + 1) * spec().width}; }
  Tensor pooled(ConstMatrix input, Saved& saved, const LayerContext& context) const;
  Tensor finished(Tensor rows, Saved& saved, const LayerContext& context) const;

  const SequenceHeadSpec& head_;
  std::optional<Norm> norm_;

  std::vector<Dense> dense_;
};

/// Divides each row by its length, as PyTorch's `normalize` does, and returns the divisors.
std::vector<float> scale_to_unit_length(Matrix rows);
/// Turns the gradient of such `units` into that of the rows as they were.
void unscale_gradient(ConstMatrix units, std::span<const float> lengths, Matrix grad);

}  // namespace stagecoach
