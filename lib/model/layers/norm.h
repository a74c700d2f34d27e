#pragma once

#include "kernels/norm.h"
#include "kernels/rows.h"
#include "model/layers/layer.h"

namespace stagecoach {

/// The model's kind of norm, with its parameters in `owner`.
class Norm {
 public:
  Norm(Layer& owner, const std::string& name, size_t width) : Norm(owner, name, width, owner.spec().norm_offset) {}
  Norm(Layer& owner, const std::string& name, size_t width, float offset) : Norm(owner.spec(), offset) {
    gain_ = &owner.add_savable({name + ".weight", {width}}, {Initializer::Kind::kConstant, 1 - offset});
    if (centres_ && owner.spec().norm_bias) bias_ = &owner.add_savable({name + ".bias", {width}}, {});
  }

  /// One whose gain is a tensor of that very name, and one whose gain is 1.
  static Norm with_gain(Layer& owner, const std::string& tensor, size_t width) {
    Norm norm(owner.spec(), 0);
    norm.gain_ = &owner.add_parameter({{tensor, {width}}}, {Initializer::Kind::kConstant, 1});
    return norm;
  }
  static Norm without_gain(const ModelSpec& spec, size_t width) {
    Norm norm(spec, 0);
    norm.ones_.assign(width, 1);
    return norm;
  }

  void forward(const Threads& threads, ConstMatrix x, Matrix statistics, AnyOutput y) const {
    norm_forward(threads, weights(), x, statistics, y);
  }

  /// As `norm_backward`. The gradients of gain and bias are too small to be worth leaving for W.
  void backward(const Threads& threads, ConstMatrix x, ConstMatrix statistics, ConstMatrix residual, Matrix grad) {
    norm_backward(
        threads, weights(), x, statistics, residual, grad,
        {gain_ ? gain_->gradient.floats() : std::span<float>(), bias_ ? bias_->gradient.floats() : std::span<float>()});
  }

  /// The same for an x of several groups, which share the weights.
  void backward_groups(const Workspace& workspace, ConstMatrix x, ConstMatrix statistics, Matrix grad) {
    const size_t width = weights().gain.size();
    Tensor sums = workspace.floats(gain_ && gain_->trainable() ? (bias_ ? 2 : 1) : 0, x.cols);
    std::ranges::fill(sums.floats(), 0.0F);
    const auto row = [&](size_t index) {
      return index < sums.rows() ? sums.floats().subspan(index * x.cols, x.cols) : std::span<float>();
    };
    norm_backward(workspace.threads, weights(), x, statistics, {}, grad, {row(0), row(1)});
    for (size_t index = 0; index < sums.rows(); ++index) {
      add_column_sums(Threads(), ConstMatrix{row(index).data(), x.cols / width, width},
                      (index == 0 ? gain_ : bias_)->gradient.floats());
    }
  }

 private:
  Norm(const ModelSpec& spec, float offset) : epsilon_(spec.norm_epsilon), offset_(offset), centres_(spec.layer_norm) {}

  NormWeights weights() const {
    return {gain_ ? gain_->value.floats() : std::span<const float>(ones_),
            bias_ ? bias_->value.floats() : std::span<float>(), epsilon_, offset_, centres_};
  }

  Parameter* gain_ = nullptr;
  std::vector<float> ones_;
  Parameter* bias_ = nullptr;
  float epsilon_;
  float offset_;
  bool centres_;
};

}  // namespace stagecoach
