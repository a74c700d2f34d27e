#include "kernels/gate.h"
#include "kernels/rows.h"
#include "model/sublayers/causal_convolution.h"
#include "model/sublayers/projected_sublayer.h"

namespace stagecoach {
namespace {

/// c * (convolution(b * x) + bias), where the expansion is [b | c | x]. It keeps only that, and makes the rest again.
class ShortConvolution final : public ProjectedSublayer {
 public:
  ShortConvolution(const SublayerPlace& place, const std::string& module, size_t taps)
      : ProjectedSublayer(place, place.owner.spec().width, false),
        convolution_(place.owner, place.prefix + module, hidden_width(), taps),
        bias_(place.branch.expand.bias
                  ? &place.owner.add_parameter({{place.prefix + module + ".bias", {hidden_width()}}}, {})
                  : nullptr) {}

 private:
  struct Thirds {
    Matrix b;
    Matrix c;
    Matrix x;
  };

  static Thirds thirds_of(Matrix expanded) {
    const auto third = [&](size_t index) { return expanded.slice_cols(share(expanded.cols, 3, index)); };
    return {third(0), third(1), third(2)};
  }

  /// Fills `gated` with b * x.
  Tensor convolved(const Thirds& parts, Matrix gated, const LayerContext& context) const {
    Tensor result = context.workspace().floats(gated.rows, gated.cols);
    gate_forward(context.threads(), Gating::kIdentity, parts.x, parts.b, gated);
    convolution_.forward(gated, result.matrix(), context);
    if (bias_) add_bias(context.threads(), result.matrix(), bias_->value.floats(), result.matrix());
    return result;
  }

  void inner_forward(Intermediates& inner, LayerState& /*saved*/, const LayerContext& context) override {
    const Thirds parts = thirds_of(inner.expanded.matrix());
    inner.hidden = context.workspace().floats(parts.x.rows, hidden_width());
    const Matrix hidden = inner.hidden.matrix();
    gate_forward(context.threads(), Gating::kIdentity, convolved(parts, hidden, context).matrix(), parts.c, hidden);
  }

  void inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& /*saved*/,
                      const LayerContext& context) override {
    const Threads& threads = context.threads();
    const Thirds parts = thirds_of(inner.expanded.matrix());
    const Matrix grad = grad_hidden.matrix();
    Tensor gated(grad_hidden.shape(), context.workspace().pool);
    inner.hidden = Tensor(grad_hidden.shape(), context.workspace().pool);
    Tensor result = convolved(parts, gated.matrix(), context);
    gate_forward(threads, Gating::kIdentity, result.matrix(), parts.c, inner.hidden.matrix());
    gate_backward(threads, Gating::kIdentity, result.matrix(), parts.c, grad, parts.c);
    result = {};
    if (bias_ && bias_->trainable()) add_column_sums(threads, grad, bias_->gradient.floats());
    convolution_.backward(grad, gated.matrix(), context);
    gate_backward(threads, Gating::kIdentity, parts.x, parts.b, gated.matrix(), parts.b);
    copy_to(threads, gated.matrix(), parts.x);
  }

  LayerCost inner_cost(const Workload& workload) const override {
    const double pass = kPassOperations * static_cast<double>(workload.tokens * hidden_width());
    const size_t stream = float_bytes(workload.tokens, hidden_width());
    const size_t scratch = convolution_.weight_scratch_bytes() + convolution_.copy_bytes(workload);
    return {.forward = 4 * pass,
            .input = 10 * pass,
            .forward_bytes = stream + scratch,
            .backward_bytes = 3 * stream + scratch,
            .shared_bytes = convolution_.tail_bytes(workload)};
  }

  CausalConvolution convolution_;
  Parameter* bias_;
};

}  // namespace

std::unique_ptr<Sublayer> make_short_convolution(const SublayerPlace& place, const std::string& module, size_t taps) {
  return std::make_unique<ShortConvolution>(place, module, taps);
}

}  // namespace stagecoach
