#pragma once

#include "model/layers/linear.h"
#include "model/sublayers/sublayer.h"

namespace stagecoach {

/// A sublayer between two linear layers: project(mix(expand(x))). Its kinds differ only in `mix`.
class Sandwich : public Sublayer {
 public:
  Tensor forward(Tensor x, ConstMatrix residual, Slots& saved, const LayerContext& context) final;
  void record(Tensor x, Slots& saved, const LayerContext& context) final;
  Tensor backward_input(ConstMatrix grad_y, Slots& saved, const LayerContext& context) final;
  void backward_weight(ConstMatrix x, ConstMatrix grad_y, Slots& saved, const LayerContext& context) final;
  LayerCost cost(const Workload& workload) const final;

 protected:
  /// What lies between the two linear layers.
  struct Filling {
    /// The first's result.
    Tensor expanded;
    /// The second's input.
    Tensor mixed;
  };

  /// `keeps_mixed` is whether `unmix` needs `mixed`, or makes it again. `inner` is the type of the filling and of its
  /// gradients.
  Sandwich(const SublayerPlace& place, size_t mixed_width, bool keeps_mixed, Dtype inner = Dtype::kF32);

  /// Sets `mixed` from `expanded`.
  virtual void mix(Filling& filling, Slots& saved, const LayerContext& context) = 0;
  /// Leaves `mixed` set, and `expanded` replaced by its gradient.
  virtual void unmix(Tensor grad_mixed, Filling& filling, Slots& saved, const LayerContext& context) = 0;
  /// Their time, and their memory beyond the filling and `grad_mixed`.
  virtual LayerCost mix_cost(const Workload& workload) const = 0;

  size_t mixed_width() const { return project_.inputs(); }

 private:
  struct Saved : Filling {
    AdapterTape expand;
    AdapterTape project;

    size_t memory_bytes() const { return bytes_in(expanded, mixed, expand, project); }
  };

  Saved& expand(Tensor x, Slots& saved, const LayerContext& context);

  Linear expand_;
  Linear project_;
  bool keeps_mixed_;
  Dtype inner_;
};

}  // namespace stagecoach
