#include "tasks/classify/first_head.h"

#include <cmath>
#include <numeric>

#include "base/progress_bar.h"
#include "tasks/classify/objective.h"

namespace stagecoach {
namespace {

using Vector = std::vector<double>;

/// The deviation of a hidden layer's values: small enough for tanh to be nearly linear.
constexpr double kHiddenDeviation = 0.5;
/// A logit is about so many times the cosine between a vector and a centroid.
constexpr double kCosineScale = 20;
/// A number's weights start short of what uncorrelated features would call for, since these are correlated.
constexpr double kNumberShrinkage = 0.3;

/// Sums over the pooled vectors x, and for each output its target t: a label's 0 or 1, or the number.
struct Moments {
  Moments(size_t width, size_t outputs) : x(width), xx(width), t(outputs), tt(outputs), tx(outputs, Vector(width)) {}

  void add(LabelKind kind, const float* vector, const std::vector<double>& answer) {
    ++count;
    for (size_t col = 0; col < x.size(); ++col) {
      x[col] += vector[col];
      xx[col] += double{vector[col]} * vector[col];
    }
    for (const double item : answer) {
      const size_t output = kind == LabelKind::kNumber ? 0 : static_cast<size_t>(item);
      const double target = kind == LabelKind::kNumber ? item : 1;
      t[output] += target;
      tt[output] += target * target;
      for (size_t col = 0; col < x.size(); ++col) tx[output][col] += target * vector[col];
    }
  }

  double count = 0;
  Vector x;
  Vector xx;
  Vector t;
  Vector tt;
  std::vector<Vector> tx;
};

/// A layer's input, in terms of the standardized vector u: slope * u + mean, element by element.
struct Features {
  Vector slope;
  Vector mean;
};

Features pooled_features(const Moments& sums) {
  Features features{sums.xx, sums.x};
  for (size_t col = 0; col < sums.x.size(); ++col) {
    const double mean = features.mean[col] /= sums.count;
    features.slope[col] = std::max(sums.xx[col] / sums.count - mean * mean, 0.0);
  }
  // An element that hardly varies must not be blown up.
  const double floor =
      0.1 * ratio(std::accumulate(features.slope.begin(), features.slope.end(), 0.0), sums.x.size()) + 1e-6;
  for (double& slope : features.slope) slope = std::sqrt(slope + floor);
  return features;
}

/// Makes one output `weights` times u, plus `bias`. A layer without a bias takes it from its input's mean.
void set_output(Dense& dense, size_t output, const Features& input, Vector weights, double bias) {
  for (size_t col = 0; col < weights.size(); ++col) bias -= (weights[col] /= input.slope[col]) * input.mean[col];
  Vector along(weights.size());
  for (size_t col = 0; col < along.size(); ++col) along[col] = input.mean[col] / (input.slope[col] * input.slope[col]);
  const double share =
      dense.bias().empty() ? ratio(bias, std::inner_product(along.begin(), along.end(), input.mean.begin(), 0.0)) : 0;
  for (size_t col = 0; col < weights.size(); ++col) {
    dense.weight().row(output)[col] = static_cast<float>(weights[col] + share * along[col]);
  }
  if (!dense.bias().empty()) dense.bias()[output] = static_cast<float>(bias);
}

/// Has the layer pass u on, within the range where its activation is linear.
Features pass_through(Dense& dense, const Features& input) {
  const size_t width = input.mean.size();
  const double shift = dense.spec().activation ? 2 * kHiddenDeviation : 0;
  for (size_t output = 0; output < width; ++output) {
    Vector weights(width);
    weights[output] = kHiddenDeviation;
    set_output(dense, output, input, std::move(weights), shift);
  }
  if (!dense.spec().norm.empty()) return {Vector(width, 1), Vector(width, 0)};
  return {Vector(width, kHiddenDeviation), Vector(width, shift)};
}

void set_head(std::span<Dense> layers, LabelKind kind, const Moments& sums) {
  const Features pooled = pooled_features(sums);
  const Features last = layers.size() > 1 ? pass_through(layers.front(), pooled) : pooled;
  const size_t width = pooled.mean.size();
  for (size_t output = 0; output < sums.t.size(); ++output) {
    const double total = sums.t[output];
    // For a label, this is its centroid times its count.
    Vector along(width);
    for (size_t col = 0; col < width; ++col) {
      along[col] = (sums.tx[output][col] - total * pooled.mean[col]) / pooled.slope[col];
    }
    const double length = std::sqrt(std::inner_product(along.begin(), along.end(), along.begin(), 0.0));
    const double mean = total / sums.count;
    double factor =
        ratio(kNumberShrinkage * std::sqrt(std::max(sums.tt[output] / sums.count - mean * mean, 0.0)), length);
    double bias = mean;
    if (kind != LabelKind::kNumber) {
      factor = ratio(ratio(kCosineScale, width), total);
      const double others = kind == LabelKind::kOne ? sums.count : sums.count - total;
      bias = std::log((total + 0.5) / (others + 0.5)) - factor * ratio(length * length, total) / 2;
    }
    for (double& weight : along) weight *= factor;
    set_output(layers.back(), output, last, std::move(along), bias);
  }
}

}  // namespace

void start_head(const Preparation& run, LabelKind kind, FunctionRef<Answers(const Batch&)> answers_of) {
  constexpr size_t kLeastSamples = 1024;
  constexpr size_t kSamplesPerLabel = 24;
  constexpr double kQuietSeconds = 10;
  SequenceHead& head = run.worker.model().sequence_head();
  const size_t wanted = std::min(run.training.samples, std::max(kLeastSamples, kSamplesPerLabel * head.outputs()));
  const bool holds_head = std::ranges::count(run.worker.layers(), &head) > 0;
  Moments sums(head.pooled_width(), holds_head ? head.outputs() : 0);
  BatchLoader loader(run.world, run.training, {true, run.order.seed});
  ProgressBar progress(run.console, "samples for the new head", 0, wanted, kQuietSeconds);
  for (size_t position = 0; position < wanted;) {
    if (run.stops()) return;
    const Batch& batch = loader.batch_at(position, run.sizes, run.worker);
    const Answers answers = answers_of(batch);
    const Tensor pooled = run.worker.read_out(batch, true);
    for (size_t row = 0; row < pooled.rows() && holds_head; ++row) {
      sums.add(kind, pooled.matrix().row(row), answers[row]);
    }
    progress.reach(std::min(position += batch.samples(), wanted));
  }
  if (holds_head) set_head(head.dense(), kind, sums);
}

}  // namespace stagecoach
