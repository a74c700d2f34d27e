#pragma once

#include "model/layers/dora.h"

namespace stagecoach {

/// y = x weight^T + bias, plus LoRA's update, with its parameters in `owner`.
class Linear {
 public:
  Linear(Layer& owner, const std::string& prefix, const LinearSpec& linear, size_t inputs, float deviation);
  Linear(const Linear&) = delete;
  Linear& operator=(const Linear&) = delete;

  /// `residual`, unless empty, is added to the result. That is rounded to `dtype`.
  Tensor forward(const Workspace& workspace, AnyMatrix x, AnyMatrix residual, AdapterTape& tape,
                 Dtype dtype = Dtype::kF32) const;
  Tensor backward_input(const Workspace& workspace, AnyMatrix grad_y, AdapterTape& tape,
                        Dtype dtype = Dtype::kF32) const;
  void backward_weight(const Workspace& workspace, AnyMatrix x, AnyMatrix grad_y, const AdapterTape& tape);

  const Adapter& adapter() const { return adapter_; }
  bool frozen() const { return !runs_.front().weight->trainable(); }
  size_t inputs() const { return inputs_; }
  size_t outputs() const { return runs_.back().outputs.end; }

  /// Its time, and no memory.
  LayerCost cost(size_t tokens) const;
  /// The most that any of its products takes.
  size_t scratch_bytes(const Workload& workload) const;

 private:
  /// Neighbouring modules whose weights are held alike, and multiplied as one. Only a checkpoint that quantizes some of
  /// them makes more than one run.
  struct Run {
    Parameter* weight;
    Range outputs;
  };
  static std::vector<Run> add_runs(Layer& owner, const std::string& prefix, const LinearSpec& linear, size_t inputs,
                                   float deviation);
  std::vector<Parameter*> weights() const;

  /// y = x weight^T + LoRA's update, after `Adapter::record`, with `epilogue`.
  void product(const Workspace& workspace, AnyMatrix x, const AdapterTape& tape, Epilogue epilogue, AnyOutput y) const;
  Tensor unscaled(const Workspace& workspace, AnyMatrix x, const AdapterTape& tape) const;

  size_t inputs_;
  Engine engine_;
  std::vector<Run> runs_;
  Parameter* bias_;
  Adapter adapter_;
  std::optional<Dora> dora_;
};

}  // namespace stagecoach
