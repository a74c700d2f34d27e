#include "kernels/delta_rule.h"

#include <numeric>

#include "kernels/reference.h"

namespace stagecoach::test {
namespace {

/// The recurrence, a token at a time.
Doubles slow_delta_rule(const DeltaShape& shape, Sequences sequences, const Doubles& qkv, const Doubles& rates) {
  Doubles output(qkv.rows, shape.value_width());
  const auto unit = [&](const double* x, double length) {
    std::vector<double> scaled(x, x + shape.key_dim);
    const double norm = std::sqrt(std::inner_product(x, x + shape.key_dim, x, 1e-6));
    for (double& element : scaled) element *= length / norm;
    return scaled;
  };
  for (size_t head = 0; head < shape.value_heads; ++head) {
    const size_t key_col = head / (shape.value_heads / shape.key_heads) * shape.key_dim;
    Doubles state(shape.value_dim, shape.key_dim);
    for (size_t row = 0; row < qkv.rows; ++row) {
      const double kept = sequences.place(row).position == 0 ? 0 : std::exp(rates[row][shape.value_heads + head]);
      for (double& element : state.values) element *= kept;
      const std::vector<double> q = unit(qkv[row] + key_col, 1 / std::sqrt(shape.key_dim));
      const std::vector<double> k = unit(qkv[row] + shape.key_width() + key_col, 1);
      for (size_t col = 0; col < shape.value_dim; ++col) {
        const size_t place = head * shape.value_dim + col;
        const double miss =
            qkv[row][2 * shape.key_width() + place] - std::inner_product(k.begin(), k.end(), state[col], 0.0);
        for (size_t index = 0; index < k.size(); ++index) state[col][index] += rates[row][head] * miss * k[index];
        output[row][place] = std::inner_product(q.begin(), q.end(), state[col], 0.0);
      }
    }
  }
  return output;
}

TEST_CASE("the delta rule in chunks is the recurrence, and has its derivatives") {
  const DeltaShape shape{2, 7, 4, 18};
  const std::vector<size_t> offsets{0, 1, 1 + kDeltaChunk, 4 * kDeltaChunk + 6};
  const Sequences sequences{offsets};
  const Tensor qkv = random_tensor(offsets.back(), shape.qkv_width(), 1);
  const Tensor grad_output = random_tensor(qkv.rows(), shape.value_width(), 2);
  Tensor rates = random_tensor(qkv.rows(), 2 * shape.value_heads, 3);
  for (size_t index = 0; index < rates.floats().size(); ++index) {
    float& rate = rates.floats()[index];
    rate = index % rates.cols() < shape.value_heads ? 1 / (1 + std::exp(rate)) : -0.05F * std::abs(rate);
  }
  const Doubles expected = slow_delta_rule(shape, sequences, Doubles(qkv), Doubles(rates));

  // The slope of the output's product with its gradient, along a random direction of one input.
  const auto slope = [&](const Tensor& direction, bool of_rates) {
    constexpr double kStep = 1e-6;
    double difference = 0;
    for (const double step : {kStep, -kStep}) {
      std::array inputs{Doubles(qkv), Doubles(rates)};
      std::vector<double>& moved = inputs[of_rates ? 1 : 0].values;
      for (size_t index = 0; index < moved.size(); ++index) moved[index] += step * direction.floats()[index];
      const std::vector<double> output = slow_delta_rule(shape, sequences, inputs[0], inputs[1]).values;
      difference += std::inner_product(output.begin(), output.end(), grad_output.floats().begin(), 0.0) / (2 * step);
    }
    return difference;
  };
  const std::array directions{random_tensor(qkv.rows(), qkv.cols(), 4), random_tensor(rates.rows(), rates.cols(), 5)};
  const std::array slopes{slope(directions[0], false), slope(directions[1], true)};

  for_each_workspace([&](const Workspace& workspace) {
    Tensor output = unwritten(qkv.rows(), shape.value_width());
    const auto run_at = [&](size_t index) { return DeltaRun{sequences.rows(index)}; };
    const DeltaRuns runs{sequences.count(), run_at};
    delta_rule_forward(workspace, shape, runs, qkv.matrix(), rates.matrix(), output.matrix());
    CHECK(error_of(output, expected) < kRounding);
    std::array grads{qkv, rates};
    delta_rule_backward(workspace, shape, runs, grads[0].matrix(), grads[1].matrix(), grad_output.matrix());
    for (size_t input = 0; input < grads.size(); ++input) {
      const Doubles grad(grads[input]);
      const auto along = [&](auto other) {
        return std::inner_product(grad.values.begin(), grad.values.end(), other, 0.0);
      };
      CHECK(std::abs(along(directions[input].floats().begin()) - slopes[input]) <
            kRounding * std::sqrt(along(grad.values.begin())));
    }
  });
}

}  // namespace
}  // namespace stagecoach::test
