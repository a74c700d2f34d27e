#pragma once

#include "model/layers/layer.h"

namespace stagecoach {

/// LoRA's narrow values between its two matrices, [tokens, adapted modules * rank], and their gradient.
struct AdapterTape {
  Tensor narrow;
  Tensor grad_narrow;

  size_t memory_bytes() const { return bytes_in(narrow, grad_narrow); }
};

/// LoRA on some modules of one linear: y += scale * (x a^T) b^T. Their `a`s are multiplied as one.
class Adapter {
 public:
  /// `weight` is the linear's, with a named tensor for each of the modules.
  Adapter(Layer& owner, const std::string& prefix, const LinearSpec& linear, size_t inputs, Parameter& weight);

  void record(const Workspace& workspace, AnyMatrix x, AdapterTape& tape) const;
  /// After `record`: y = residual + the update. The weight's product is added to that, and not the reverse, since a
  /// small update would vanish in a sum that was already rounded.
  void start_output(const Workspace& workspace, const AdapterTape& tape, AnyMatrix residual, AnyOutput y) const;
  void start_input_gradient(const Workspace& workspace, AnyMatrix grad_y, AdapterTape& tape, AnyOutput grad_x) const;
  void backward_weight(const Workspace& workspace, AnyMatrix x, AnyMatrix grad_y, const AdapterTape& tape);

  /// The columns of the tape: 0 if no module is adapted.
  size_t width() const { return modules_.empty() ? 0 : modules_.back().narrow.end; }
  size_t elements() const { return modules_.empty() ? 0 : a_->shape.elements() + b_->shape.elements(); }
  /// For each of F, I and W.
  double operations(size_t tokens) const;
  /// The most that any of its products takes, in a linear layer of these sizes.
  size_t scratch_bytes(const Workload& workload, size_t inputs, size_t outputs) const;

 private:
  struct Module {
    /// Its tensor in the linear's weight.
    size_t tensor;
    /// Its columns of y, its rows of `b`, and its rows of `a`.
    Range outputs;
    Range b_rows;
    Range narrow;
  };

  Engine engine_;
  std::vector<Module> modules_;
  Parameter* a_ = nullptr;
  Parameter* b_ = nullptr;
  float scale_ = 0;
};

}  // namespace stagecoach
