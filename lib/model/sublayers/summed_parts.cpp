#include "model/layers/branch_sum.h"

namespace stagecoach {
namespace {

/// The sum of its branch's `parts`, such as a mixture and the dense MLP beside it. Their norms need x, so it keeps
/// that.
class SummedParts final : public Sublayer {
 public:
  explicit SummedParts(const SublayerPlace& place) : width_(place.owner.spec().width) {
    for (const BranchSpec& part : place.branch.parts) {
      parts_.add({place.owner, place.block, part, place.prefix, place.rope}, make_mlp);
    }
  }

  Tensor forward(Tensor x, ConstMatrix residual, LayerState& saved, const LayerContext& context) override {
    return parts_.forward(keep(std::move(x), saved), residual, saved, context);
  }
  void record(Tensor x, LayerState& saved, const LayerContext& context) override {
    parts_.record(keep(std::move(x), saved), saved, context);
  }
  Tensor backward_input(ConstMatrix grad_y, LayerState& saved, const LayerContext& context) override {
    return parts_.backward_input(saved.get<Tensor>(this).matrix(), grad_y, {}, saved, context);
  }
  void backward_weight(ConstMatrix /*x*/, ConstMatrix grad_y, LayerState& saved, const LayerContext& context) override {
    parts_.backward_weight(std::move(saved.get<Tensor>(this)), grad_y, saved, context);
  }
  LayerCost cost(const Workload& workload) const override {
    return parts_.cost(workload, float_bytes(workload.tokens, width_));
  }

 private:
  ConstMatrix keep(Tensor x, LayerState& saved) const { return (saved.get<Tensor>(this) = std::move(x)).matrix(); }

  size_t width_;
  BranchSum parts_;
};

}  // namespace

std::unique_ptr<Sublayer> make_summed_parts(const SublayerPlace& place) { return std::make_unique<SummedParts>(place); }

}  // namespace stagecoach
