#pragma once

#include "model/layers/adapter.h"

namespace stagecoach {

/// DoRA (arXiv 2402.09353) scales each adapted output by length / |weight + update|, and trains the length. As in
/// `peft`, no gradient goes through that norm.
class Dora {
 public:
  /// `adapter` and `weight` are one linear layer's, and must outlive it.
  Dora(Layer& owner, const Adapter& adapter, Parameter& weight);

  /// x, with each output's column multiplied by its factor.
  Tensor scaled(const Workspace& workspace, AnyMatrix x) const;
  /// Adds to the lengths' gradient. `unscaled` is the layer's result before `scaled` and any bias.
  void backward(const Workspace& workspace, ConstMatrix unscaled, AnyMatrix grad_y);

  /// What it adds to its layer's scratch, and the rows that each of its methods multiplies by the weight.
  size_t scratch_bytes(size_t tokens) const;
  size_t extra_rows() const { return adapter_.width(); }

 private:
  /// |weight + update| of each adapted output, in the order of the lengths.
  Tensor norms(const Workspace& workspace) const;
  void find_squares(const Workspace& workspace) const;
  /// Gives each adapted output's column, and its place among the lengths.
  void for_each_output(const Threads& threads,
                       FunctionRef<void(const Adapter::Module&, size_t col, size_t place)> visit) const;

  const Adapter& adapter_;
  Parameter& weight_;
  Engine engine_;
  size_t inputs_;
  size_t outputs_;
  Parameter* lengths_ = nullptr;
};

}  // namespace stagecoach
