#include <cmath>

#include "kernels/activation.h"
#include "kernels/convert.h"
#include "kernels/convolution.h"
#include "kernels/gate.h"
#include "kernels/rows.h"
#include "model/layers/norm.h"
#include "model/sublayers/key_value_cache.h"
#include "model/sublayers/projected_sublayer.h"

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
        taps_(place.owner.add_parameter(
            {{place.prefix + spec.prefix + "conv1d.weight", {shape_.qkv_width(), 1, spec.taps}}},
            {Initializer::Kind::kNormal, place.owner.spec().initial_deviation})),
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
    KeyValueCache inputs;
    Tensor state;
    size_t memory_bytes() const { return bytes_in(inputs, state); }
  };

  Range qkv_cols() const { return {0, shape_.qkv_width()}; }
  Range gate_cols() const { return {shape_.qkv_width(), shape_.qkv_width() + shape_.value_width()}; }
  Range rate_cols() const { return {gate_cols().end, gate_cols().end + 2 * shape_.value_heads}; }

  /// [taps, channels]
  Tensor taps(const Workspace& workspace) const {
    Tensor stored = workspace.floats(taps_.shape.rows, taps_.shape.cols);
    Tensor by_tap = workspace.floats(stored.cols(), stored.rows());
    widen(taps_.value.any_matrix(), stored.matrix());
    transpose_words(stored.matrix(), by_tap.matrix());
    return by_tap;
  }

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

  void inner_forward(Intermediates& inner, LayerState& saved, const LayerContext& context) override {
    const Workspace& workspace = context.workspace();
    const ConstMatrix expanded = inner.expanded.matrix();
    std::vector<ConstMatrix> histories;
    std::vector<Matrix> states;
    for (size_t index = 0; index < context.caches.size(); ++index) {
      auto& memory = context.caches[index]->get<Memory>(this);
      if (memory.state.empty()) {
        memory.state = workspace.floats(shape_.value_heads * shape_.key_dim, shape_.value_dim);
        fill_zero(workspace.threads, memory.state.bytes());
      }
      const ConstMatrix rows = expanded.slice_rows(context.sequences.rows(index)).slice_cols(qkv_cols());
      histories.push_back(memory.inputs.append(workspace, rows, taps_.shape.cols - 1));
      states.push_back(memory.state.matrix());
    }
    Tensor& recalled = saved.get<Recalled>(this).values;
    recalled = workspace.floats(expanded.rows, shape_.value_width());
    inner.hidden = workspace.floats(expanded.rows, shape_.value_width());
    Tensor qkv = workspace.floats(expanded.rows, shape_.qkv_width());
    convolve(workspace.threads, context.sequences, taps(workspace).matrix(), expanded.slice_cols(qkv_cols()),
             qkv.matrix(), histories);
    activation_forward(workspace.threads, activation_, qkv.matrix(), qkv.matrix());
    delta_rule_forward(workspace, shape_, context.sequences, qkv.matrix(),
                       rates_of(expanded.slice_cols(rate_cols()), workspace).matrix(), recalled.matrix(), states);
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

    const Tensor by_tap = taps(workspace);
    Tensor convolved = workspace.floats(expanded.rows, shape_.qkv_width());
    Tensor qkv = workspace.floats(expanded.rows, shape_.qkv_width());
    convolve(threads, context.sequences, by_tap.matrix(), expanded.slice_cols(qkv_cols()), convolved.matrix());
    activation_forward(threads, activation_, convolved.matrix(), qkv.matrix());
    Tensor rates = rates_of(expanded.slice_cols(rate_cols()), workspace);
    delta_rule_backward(workspace, shape_, context.sequences, qkv.matrix(), rates.matrix(), grad_hidden.matrix());
    rates_backward(rates.matrix(), expanded.slice_cols(rate_cols()), threads);
    activation_backward(threads, activation_, convolved.matrix(), qkv.matrix());

    Tensor grad_taps = workspace.floats(taps_.trainable() ? by_tap.rows() : 0, by_tap.cols());
    convolve_backward(threads, context.sequences, by_tap.matrix(), convolved.matrix(), expanded.slice_cols(qkv_cols()),
                      grad_taps.matrix());
    for (size_t tap = 0; tap < grad_taps.rows(); ++tap) {
      const Matrix sums = taps_.gradient.matrix();
      for (size_t channel = 0; channel < sums.rows; ++channel) {
        sums.row(channel)[tap] += grad_taps.matrix().row(tap)[channel];
      }
    }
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
    const size_t small = float_bytes(tokens, 2 * shape_.value_heads) + 2 * float_bytes(1, taps_.shape.elements());
    return {.forward = kSlowness * (3 * state + 4 * within) + 4 * pass,
            .input = kSlowness * (8 * state + 12 * within) + 9 * pass,
            .useful_flops = 9 * state,
            .kept_bytes = float_bytes(tokens, shape_.value_width()),
            .forward_bytes = qkv + small + delta_rule_scratch_bytes(shape_, 0, workload.threads),
            .backward_bytes = 2 * qkv + small + delta_rule_scratch_bytes(shape_, workload.seq_len, workload.threads)};
  }

  DeltaShape shape_;
  Activation activation_;
  Parameter& taps_;
  Parameter& log_rates_;
  Parameter& step_biases_;
  Norm norm_;
};

}  // namespace

std::unique_ptr<Sublayer> make_gated_delta(const SublayerPlace& place, const GatedDeltaSpec& spec) {
  return std::make_unique<GatedDelta>(place, spec);
}

}  // namespace stagecoach
