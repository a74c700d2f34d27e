#pragma once

#include "model/layers/linear.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {

/// A sublayer between two linear layers: project(inner_forward(expand(x))). Its kinds differ only in `inner_forward`.
class ProjectedSublayer : public Sublayer {
 public:
  Dtype input_dtype() const final { return input_dtype_; }
  Tensor forward(Tensor x, ConstMatrix residual, LayerState& saved, const LayerContext& context) final;
  void record(Tensor x, LayerState& saved, const LayerContext& context) final;
  Tensor backward_input(ConstMatrix grad_y, LayerState& saved, const LayerContext& context) final;
  void backward_weight(ConstMatrix x, ConstMatrix grad_y, LayerState& saved, const LayerContext& context) final;
  LayerCost cost(const Workload& workload) const final;

 protected:
  /// What lies between the two linear layers.
  struct Intermediates {
    /// The first's result.
    Tensor expanded;
    /// The second's input.
    Tensor hidden;
  };

  /// `keeps_hidden` is whether `inner_backward` needs `hidden`, or makes it again. `dtype` is the type of the
  /// intermediates and of their gradients.
  ProjectedSublayer(const SublayerPlace& place, size_t hidden_width, bool keeps_hidden, Dtype dtype = Dtype::kF32);

  /// Sets `hidden` from `expanded`.
  virtual void inner_forward(Intermediates& inner, LayerState& saved, const LayerContext& context) = 0;
  /// Leaves `hidden` set, and `expanded` replaced by its gradient.
  virtual void inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& saved,
                              const LayerContext& context) = 0;
  /// Their time, and their memory beyond the intermediates and `grad_hidden`.
  virtual LayerCost inner_cost(const Workload& workload) const = 0;

  size_t hidden_width() const { return project_.inputs(); }

 private:
  struct Saved : Intermediates {
    AdapterTape expand;
    AdapterTape project;

    size_t memory_bytes() const { return bytes_in(expanded, hidden, expand, project); }
  };

  Saved& expand(Tensor x, LayerState& saved, const LayerContext& context);

  Linear expand_;
  Linear project_;
  bool keeps_hidden_;
  Dtype input_dtype_;
  Dtype dtype_;
};

}  // namespace stagecoach
