#include <cmath>

#include "kernels/activation.h"
#include "kernels/gate.h"
#include "kernels/rows.h"
#include "model/layers/norm.h"
#include "model/sublayers/causal_convolution.h"
#include "model/sublayers/projected_sublayer.h"
#include "model/sublayers/tree_delta_rule.h"

namespace stagecoach {
namespace {

float logistic(float x) { return 1 / (1 + std::exp(-x)); }
float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

/// norm(delta_rule(activation(convolution(qkv)), beta, g)) * silu(gate), where beta = sigmoid(b) and
/// g = -e^A_log softplus(a + dt_bias). It keeps the rule's result, and makes the rest again.
class GatedDelta final : public ProjectedSublayer {
 public:
  GatedDelta(const SublayerPlace& place, const GatedDeltaSpec& spec)
      : ProjectedSublayer(place, spec.shape.value_width(), true),
        shape_(spec.shape),
        activation_(place.block.activation),
        convolution_(place.owner, place.prefix + spec.prefix + "conv1d", shape_.qkv_width(), spec.taps),
        log_rates_(place.owner.add_parameter({{place.prefix + spec.prefix + "A_log", {shape_.value_heads}}},
                                             {Initializer::Kind::kLogOfUniform, 16})),
        step_biases_(place.owner.add_parameter({{place.prefix + spec.prefix + "dt_bias", {shape_.value_heads}}},
                                               {Initializer::Kind::kConstant, 1})),
        norm_(place.owner, place.prefix + spec.prefix + "norm", shape_.value_dim, 0) {}

 private:
  struct Recalled {
    Tensor values;
    size_t memory_bytes() const { return values.memory_bytes(); }
  };
  /// While generating.
  struct Memory {
    Tensor state;
    size_t memory_bytes() const { return state.memory_bytes(); }
  };

  Range qkv_cols() const { return {0, shape_.qkv_width()}; }
  Range gate_cols() const { return {shape_.qkv_width(), shape_.qkv_width() + shape_.value_width()}; }
  Range rate_cols() const { return {gate_cols().end, gate_cols().end + 2 * shape_.value_heads}; }

  Tensor rates_of(ConstMatrix raw, const Workspace& workspace) const {
    const size_t heads = shape_.value_heads;
    Tensor rates = workspace.floats(raw.rows, raw.cols);
    workspace.threads.for_ranges(raw.rows, 16, [&](Range rows) {
      for (size_t row = rows.begin; row < rows.end; ++row) {
        for (size_t head = 0; head < heads; ++head) {
          rates.matrix().row(row)[head] = logistic(raw.row(row)[head]);
          rates.matrix().row(row)[heads + head] =
              -std::exp(log_rates_.value.floats()[head]) *
              softplus(raw.row(row)[heads + head] + step_biases_.value.floats()[head]);
        }
      }
    });
    return rates;
  }

  /// Replaces `raw` by its gradient.
  void rates_backward(ConstMatrix grad_rates, Matrix raw, const Threads& threads) {
    const size_t heads = shape_.value_heads;
    threads.for_ranges(heads, 1, [&](Range mine) {
      for (size_t head = mine.begin; head < mine.end; ++head) {
        const float rate = -std::exp(log_rates_.value.floats()[head]);
        for (size_t row = 0; row < raw.rows; ++row) {
          float* own = raw.row(row);
          const float beta = logistic(own[head]);
          const float step = own[heads + head] + step_biases_.value.floats()[head];
          const float grad = grad_rates.row(row)[heads + head] * rate;
          own[head] = grad_rates.row(row)[head] * beta * (1 - beta);
          own[heads + head] = grad * logistic(step);
          if (!log_rates_.trainable()) continue;
          log_rates_.gradient.floats()[head] += grad * softplus(step);
          step_biases_.gradient.floats()[head] += own[heads + head];
        }
      }
    });
  }

  void recall(ConstMatrix qkv, ConstMatrix rates, Matrix output, const LayerContext& context) const {
    if (context.tree()) return TreeDeltaRule(this, shape_, context).forward(qkv, rates, output);
    std::vector<Matrix> states;
    for (LayerState* cache : context.caches) {
      Tensor& state = cache->get<Memory>(this).state;
      if (state.empty()) {
        state = context.workspace().floats(shape_.state_rows(), shape_.value_dim);
        fill_zero(context.threads(), state.bytes());
      }
      states.push_back(state.matrix());
    }
    const auto run_at = [&](size_t index) -> DeltaRun {
      const Matrix state = states.empty() ? Matrix{} : states[index];
      return {context.sequences.rows(index), state, state};
    };
    delta_rule_forward(context.workspace(), shape_, {context.sequences.count(), run_at}, qkv, rates, output);
  }

  void recall_backward(Matrix qkv, Matrix rates, ConstMatrix grad_output, const LayerContext& context) const {
    if (context.tree()) return TreeDeltaRule(this, shape_, context).backward(qkv, rates, grad_output);
    const auto run_at = [&](size_t index) { return DeltaRun{context.sequences.rows(index)}; };
    delta_rule_backward(context.workspace(), shape_, {context.sequences.count(), run_at}, qkv, rates, grad_output);
  }

  void inner_forward(Intermediates& inner, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    const ConstMatrix expanded = inner.expanded.matrix();
    Tensor& recalled = saved.get<Recalled>(this).values;
    recalled = workspace.floats(expanded.rows, shape_.value_width());
    inner.hidden = workspace.floats(expanded.rows, shape_.value_width());
    Tensor qkv = workspace.floats(expanded.rows, shape_.qkv_width());
    convolution_.forward(expanded.slice_cols(qkv_cols()), qkv.matrix(), context);
    activation_forward(workspace.threads, activation_, qkv.matrix(), qkv.matrix());
    recall(qkv.matrix(), rates_of(expanded.slice_cols(rate_cols()), workspace).matrix(), recalled.matrix(), context);
    Tensor statistics = workspace.floats(expanded.rows, shape_.value_heads * kNormStatistics);
    norm_.forward(workspace.threads, recalled.matrix(), statistics.matrix(), inner.hidden.matrix());
    gate_forward(workspace.threads, Gating::kSilu, inner.hidden.matrix(), expanded.slice_cols(gate_cols()),
                 inner.hidden.matrix());
  }

  void ungate(ConstMatrix recalled, Matrix gate, Matrix grad, const Workspace& workspace) {
    Tensor normed = workspace.floats(recalled.rows, recalled.cols);
    Tensor statistics = workspace.floats(recalled.rows, shape_.value_heads * kNormStatistics);
    norm_.forward(workspace.threads, recalled, statistics.matrix(), normed.matrix());
    gate_backward(workspace.threads, Gating::kSilu, normed.matrix(), gate, grad, gate);
    norm_.backward_groups(workspace, recalled, statistics.matrix(), grad);
  }

  void inner_backward(Tensor grad_hidden, Intermediates& inner, LayerState& saved,
                      const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    const Threads& threads = workspace.threads;
    const Matrix expanded = inner.expanded.matrix();
    ungate(saved.get<Recalled>(this).values.matrix(), expanded.slice_cols(gate_cols()), grad_hidden.matrix(),
           workspace);

    Tensor convolved = workspace.floats(expanded.rows, shape_.qkv_width());
    Tensor qkv = workspace.floats(expanded.rows, shape_.qkv_width());
    convolution_.forward(expanded.slice_cols(qkv_cols()), convolved.matrix(), context);
    activation_forward(threads, activation_, convolved.matrix(), qkv.matrix());
    Tensor rates = rates_of(expanded.slice_cols(rate_cols()), workspace);
    recall_backward(qkv.matrix(), rates.matrix(), grad_hidden.matrix(), context);
    rates_backward(rates.matrix(), expanded.slice_cols(rate_cols()), threads);
    activation_backward(threads, activation_, convolved.matrix(), qkv.matrix());

    convolution_.backward(convolved.matrix(), expanded.slice_cols(qkv_cols()), context);
  }

  LayerCost inner_cost(const Workload& workload) const override {
    // Its products are small, and have passes between them.
    constexpr double kSlowness = 1.6;
    const size_t tokens = workload.tokens;
    const auto heads = static_cast<double>(tokens * shape_.value_heads);
    const double state = heads * static_cast<double>(2 * shape_.key_dim * shape_.value_dim);
    const double within = heads * static_cast<double>(kDeltaChunk * (shape_.key_dim + shape_.value_dim));
    const double pass = kPassOperations * static_cast<double>(tokens * shape_.qkv_width());
    const size_t qkv = float_bytes(tokens, shape_.qkv_width());
    const size_t small = float_bytes(tokens, 2 * shape_.value_heads) + convolution_.weight_scratch_bytes();
    // In a tree: each span's last state.
    const size_t states = float_bytes(workload.tree.spans * shape_.state_rows(), shape_.value_dim);
    const size_t copies = convolution_.copy_bytes(workload);
    const size_t recalled = workload.tree.spans > 0 ? float_bytes(tokens, shape_.value_width()) : 0;
    return {
        .forward = kSlowness * (3 * state + 4 * within) + 4 * pass,
        .input = kSlowness * (8 * state + 12 * within) + 9 * pass,
        .useful_flops = 9 * state,
        .kept_bytes = float_bytes(tokens, shape_.value_width()),
        .forward_bytes = qkv + small + std::max(copies, states + delta_rule_scratch_bytes(shape_, 0, workload.threads)),
        .backward_bytes = 2 * qkv + small +
                          std::max(copies, states + std::max(states, recalled) +
                                               delta_rule_scratch_bytes(shape_, std::min(tokens, workload.seq_len),
                                                                        workload.threads)),
        .shared_bytes = states + convolution_.tail_bytes(workload)};
  }

  DeltaShape shape_;
  Activation activation_;
  CausalConvolution convolution_;
  Parameter& log_rates_;
  Parameter& step_biases_;
  Norm norm_;
};

}  // namespace

std::unique_ptr<Sublayer> make_gated_delta(const SublayerPlace& place, const GatedDeltaSpec& spec) {
  return std::make_unique<GatedDelta>(place, spec);
}

}  // namespace stagecoach
