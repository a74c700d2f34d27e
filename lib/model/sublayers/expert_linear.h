#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/sublayers/router.h"

namespace stagecoach {

/// One linear layer of all of a mixture's experts. Each multiplies its own sorted rows, plus LoRA's update.
class ExpertLinear {
 public:
  struct Parts {
    /// One for each expert.
    std::vector<Parameter*> weights;
    /// All experts', end to end. May be null.
    Parameter* biases = nullptr;
  };
  /// `module` is the experts' name in `transformers`, and `tensor` that of this layer's weights there.
  ExpertLinear(Layer& owner, Parts parts, const std::string& module, std::string_view tensor);

  Tensor forward(const Workspace& workspace, ConstMatrix x, const Choices& choices);
  Tensor backward_input(const Workspace& workspace, ConstMatrix grad_y, const Choices& choices);
  void backward_weight(const Workspace& workspace, ConstMatrix x, ConstMatrix grad_y, const Choices& choices);

  bool trains() const { return a_ || weights_.front()->trainable(); }
  /// [experts, outputs], or empty.
  ConstMatrix biases() const {
    return biases_ ? ConstMatrix{biases_->value.floats().data(), weights_.size(), outputs_} : ConstMatrix{};
  }

  /// Its time, and no memory.
  LayerCost cost(size_t slots) const;
  /// The most that any of its methods takes, beside its result.
  size_t scratch_bytes(const Workload& workload, size_t slots) const;

 private:
  void add_adapter(Layer& owner, const std::string& module, std::string_view tensor);
  Range ranks_of(size_t expert) const { return {expert * size_.rank, (expert + 1) * size_.rank}; }
  /// Makes the product that `product` describes for each expert that has rows.
  void for_busy_experts(const Workspace& workspace, Engine engine, const Choices& choices,
                        FunctionRef<WholeProduct(size_t expert, Range rows)> product);
  /// [rows, rank]: scale * wide * the transpose of each expert's rows of `factor`.
  Tensor narrowed(const Workspace& workspace, ConstMatrix wide, const Parameter& factor, const Choices& choices);
  /// y = `narrowed` by `first`, times each expert's rows of `second`.
  void start_with_update(const Workspace& workspace, ConstMatrix x, const Parameter& first, const Parameter& second,
                         Matrix y, const Choices& choices);

  Engines engines_;
  std::vector<Parameter*> weights_;
  Parameter* biases_;
  size_t inputs_;
  size_t outputs_;
  LoraSize size_;
  /// [experts * rank, inputs] and [experts * rank, outputs]
  Parameter* a_ = nullptr;
  Parameter* b_ = nullptr;
  std::vector<WholeProduct> products_;
};

}  // namespace stagecoach
