#include <numbers>

#include "kernels/activation.h"
#include "kernels/adamw.h"
#include "kernels/loss.h"
#include "kernels/norm.h"
#include "kernels/reference.h"

namespace stagecoach::test {
namespace {

constexpr size_t kTokens = 11;

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::kGeluErf:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    default:
      return std::max(x, 0.0);
  }
}

void check_activation(Activation activation, bool gated, size_t width, double bound) {
  INFO("activation ", static_cast<int>(activation), ", gated: ", gated, ", up to ", bound);
  constexpr double kStep = 1e-6;
  const Tensor x = random_tensor(kTokens, gated ? 2 * width : width, 1, bound);
  const Tensor grad_y = random_tensor(kTokens, width, 2);
  Doubles y(kTokens, width);
  Doubles grad_x(kTokens, x.cols());
  for (size_t row = 0; row < kTokens; ++row) {
    for (size_t col = 0; col < width; ++col) {
      const double value = x.matrix().row(row)[col];
      const double up = gated ? x.matrix().row(row)[width + col] : 1;
      const double grad = grad_y.matrix().row(row)[col];
      y[row][col] = activate(activation, value) * up;
      grad_x[row][col] =
          grad * up * (activate(activation, value + kStep) - activate(activation, value - kStep)) / (2 * kStep);
      if (gated) grad_x[row][width + col] = grad * activate(activation, value);
    }
  }
  for_each_workspace([&](const Workspace& workspace) {
    Tensor output = unwritten(kTokens, width);
    activation_forward(workspace.threads, activation, x.matrix(), output.matrix());
    CHECK(error_of(output, y) < kRounding);
    Tensor in = x;
    Tensor out = grad_y;
    activation_backward(workspace.threads, activation, in.matrix(), out.matrix());
    CHECK(error_of(in, grad_x) < kRounding);
    CHECK(same_bits(out, output));
  });
}

TEST_CASE("activations and their slopes match their formulas") {
  for (const Activation activation :
       {Activation::kGeluTanh, Activation::kGeluErf, Activation::kSilu, Activation::kRelu}) {
    check_activation(activation, false, 77, 4);
    check_activation(activation, true, 37, 4);
    check_activation(activation, false, 3, 500);
  }
}

void check_norm(bool centred, size_t width) {
  INFO("centred: ", centred, ", width: ", width);
  constexpr float kEpsilon = 0.01F;
  const auto count = static_cast<double>(width);
  Tensor x = random_tensor(kTokens, width, 1);
  for (float& value : x.floats()) value += 2;
  const Tensor gain = random_tensor(1, width, 2);
  const Tensor bias = random_tensor(1, centred ? width : 0, 3);
  const Tensor grad_y = random_tensor(kTokens, width, 4);
  const Tensor residual = random_tensor(kTokens, width, 5);

  // The weights' gradients start from the weights, to show that they are added to.
  Doubles y(kTokens, width);
  Doubles grad_x(residual);
  Doubles grad_gain(gain);
  Doubles grad_bias(bias);
  for (size_t row = 0; row < kTokens; ++row) {
    const float* in = x.matrix().row(row);
    double mean = 0;
    double variance = kEpsilon;
    for (size_t i = 0; centred && i < width; ++i) mean += in[i] / count;
    for (size_t i = 0; i < width; ++i) variance += (in[i] - mean) * (in[i] - mean) / count;
    const double deviation = std::sqrt(variance);
    for (size_t i = 0; i < width; ++i) {
      const double unit = (in[i] - mean) / deviation;
      const double grad = grad_y.matrix().row(row)[i];
      const double own_gain = gain.floats()[i];
      y[row][i] = unit * own_gain + (centred ? bias.floats()[i] : 0);
      grad_gain[0][i] += grad * unit;
      if (centred) grad_bias[0][i] += grad;
      for (size_t j = 0; j < width; ++j) {
        const double slope = (i == j ? 1 : 0) - ((centred ? 1 : 0) + unit * (in[j] - mean) / deviation) / count;
        grad_x[row][j] += grad * own_gain * slope / deviation;
      }
    }
  }

  const NormWeights weights{gain.floats(), bias.floats(), kEpsilon};
  for_each_workspace([&](const Workspace& workspace) {
    Tensor statistics = unwritten(kTokens, kNormStatistics);
    Tensor output = x;
    norm_forward(workspace.threads, weights, output.matrix(), statistics.matrix(), output.matrix());
    CHECK(error_of(output, y) < kRounding);
    Tensor rounded = narrowed(x, Dtype::kBf16);
    norm_forward(workspace.threads, weights, x.matrix(), statistics.matrix(), rounded.any_output());
    CHECK(same_bits(rounded, narrowed(output, Dtype::kBf16)));
    Tensor grad = grad_y;
    Tensor gain_sums = gain;
    Tensor bias_sums = bias;
    norm_backward(workspace.threads, weights, x.matrix(), statistics.matrix(), residual.matrix(), grad.matrix(),
                  {gain_sums.floats(), bias_sums.floats()});
    CHECK(error_of(grad, grad_x) < kRounding);
    CHECK(error_of(gain_sums, grad_gain) < kRounding);
    CHECK(error_of(bias_sums, grad_bias) < kRounding);

    Tensor frozen = grad_y;
    norm_backward(workspace.threads, weights, x.matrix(), statistics.matrix(), residual.matrix(), frozen.matrix(), {});
    CHECK(same_bits(frozen, grad));
  });
}

TEST_CASE("norms match their definition and its Jacobian") {
  for (const size_t width : {5U, 64U, 83U}) {
    check_norm(true, width);
    check_norm(false, width);
  }
}

/// Returns the totals, and leaves the gradient in `logits`.
Tensor cross_entropy(const Threads& threads, Matrix logits, std::span<const Token> labels, float weight,
                     size_t slices) {
  Tensor totals = unwritten(logits.rows, SoftmaxTotals::kColumns);
  SoftmaxTotals::reset(totals.matrix());
  const auto slice = [&](size_t index) {
    const Range tokens = share(logits.cols, slices, index);
    return LogitSlice{logits.slice_cols(tokens), tokens.begin, labels};
  };
  for (size_t index = 0; index < slices; ++index) add_to_softmax(threads, slice(index), totals.matrix());
  for (size_t row = 0; row < logits.rows; ++row) totals.matrix().row(row)[SoftmaxTotals::kWeight] = weight;
  for (size_t index = 0; index < slices; ++index) softmax_gradient(threads, slice(index), totals.matrix());
  return totals;
}

TEST_CASE("cross-entropy matches the softmax, however large the logits, whole or in slices") {
  constexpr float kScale = 0.25F;
  for (const auto& sizes : {std::pair<size_t, double>{3, 1}, {259, 5}, {70, 600}, {5003, 3}}) {
    const size_t vocabulary = sizes.first;
    CAPTURE(vocabulary);
    const Tensor logits = random_tensor(kTokens, vocabulary, 1, sizes.second);
    std::vector<Token> labels;
    Doubles log_probs(1, kTokens);
    Doubles grad(logits);
    for (size_t row = 0; row < kTokens; ++row) {
      const size_t label = row * (vocabulary - 1) / (kTokens - 1);
      labels.push_back(static_cast<Token>(label));
      double sum = 0;
      for (size_t col = 0; col < vocabulary; ++col) sum += std::exp(grad[row][col]);
      log_probs[0][row] = grad[row][label] - std::log(sum);
      for (size_t col = 0; col < vocabulary; ++col) {
        grad[row][col] = kScale * (std::exp(grad[row][col]) / sum - (col == label ? 1 : 0));
      }
    }
    for_each_workspace([&](const Workspace& workspace) {
      for (const size_t slices : {1U, 3U}) {
        Tensor scores = logits;
        const Tensor totals = cross_entropy(workspace.threads, scores.matrix(), labels, kScale, slices);
        Tensor found = unwritten(1, kTokens);
        for (size_t row = 0; row < kTokens; ++row) {
          found.floats()[row] = SoftmaxTotals::log_probability(totals.matrix().row(row));
        }
        CHECK(error_of(found, log_probs) < kRounding);
        CHECK(error_of(scores, grad) < kRounding);
      }
    });
  }
}

TEST_CASE("a label wins only with the first of the greatest logits, in whichever slice") {
  const std::vector<float> logits{1, 4, 0, 5, 5, 2, 5, 3};
  for (const size_t slices : {1U, 2U, 8U}) {
    for (Token label = 0; label < 8; ++label) {
      std::vector<float> row = logits;
      const Tensor totals = cross_entropy(Threads(), {row.data(), 1, row.size()}, {&label, 1}, 1, slices);
      CHECK(totals.floats()[SoftmaxTotals::kLabelWins] == (label == 3 ? 1 : 0));
    }
  }
}

TEST_CASE("a NaN among the logits makes the loss NaN") {
  for_each_workspace([&](const Workspace& workspace) {
    for (const size_t slices : {1U, 3U, 37U}) {
      Tensor logits = random_tensor(1, 37, 1);
      logits.floats()[20] = std::numeric_limits<float>::quiet_NaN();
      const Tensor totals = cross_entropy(workspace.threads, logits.matrix(), std::vector<Token>{0}, 1, slices);
      CHECK(std::isnan(SoftmaxTotals::log_probability(totals.floats().data())));
    }
  });
}

TEST_CASE("AdamW follows the paper, and zeroes the gradients") {
  constexpr size_t kCount = 9001;
  AdamWStep step{.learning_rate = 0.1, .beta1 = 0.8, .beta2 = 0.9, .weight_decay = 0.3, .gradient_scale = 0.5};
  const Tensor start = random_tensor(1, kCount, 9);
  const Tensor zeros = random_tensor(1, kCount, 0, 0);
  // Gradients near epsilon show where it is added.
  const std::vector<Tensor> gradients{random_tensor(1, kCount, 1, 1e-7), random_tensor(1, kCount, 2),
                                      random_tensor(1, kCount, 3)};
  Doubles expected(start);
  for (size_t index = 0; index < kCount; ++index) {
    double first = 0;
    double second = 0;
    for (size_t taken = 1; taken <= gradients.size(); ++taken) {
      const double gradient = gradients[taken - 1].floats()[index] * step.gradient_scale;
      first = step.beta1 * first + (1 - step.beta1) * gradient;
      second = step.beta2 * second + (1 - step.beta2) * gradient * gradient;
      const double direction = first / (1 - std::pow(step.beta1, taken)) /
                               (std::sqrt(second / (1 - std::pow(step.beta2, taken))) + step.epsilon);
      expected[0][index] -= step.learning_rate * (direction + step.weight_decay * expected[0][index]);
    }
  }
  for_each_workspace([&](const Workspace& workspace) {
    Tensor weights = start;
    Tensor first = zeros;
    Tensor second = zeros;
    for (step.step = 1; step.step <= gradients.size(); ++step.step) {
      Tensor gradient = gradients[step.step - 1];
      adamw_update(workspace.threads, step, {weights.floats(), gradient.floats(), first.floats(), second.floats()});
      CHECK(relative_error(gradient.floats(), zeros.floats()) == 0);
    }
    CHECK(error_of(weights, expected) < kRounding);
  });
}

TEST_CASE("a sum of squares is accurate, and the same on any number of threads") {
  for (const size_t count : {0U, 1U, 4097U, 1'100'003U}) {
    CAPTURE(count);
    const Tensor values = random_tensor(1, count, 1);
    double expected = 0;
    for (const double value : values.floats()) expected += value * value;
    for_each_workspace([&](const Workspace& workspace) {
      const double found = sum_of_squares(workspace.threads, values.floats());
      CHECK(std::abs(found - expected) <= 1e-7 * expected);
      CHECK(found == sum_of_squares(Threads(), values.floats()));
    });
  }
}

}  // namespace
}  // namespace stagecoach::test
