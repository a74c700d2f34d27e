#include "kernels/loss.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/loss.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

void cap_row(float* x, size_t count, float cap) {
  for_vectors(count,
              [&](auto v) HWY_ATTR { v.store(hn::Mul(tanh_of(hn::Mul(v.load(x), splat(1 / cap))), splat(cap)), x); });
}

/// The maximum, and the sum of the exponentials less that.
std::pair<float, float> sum_exponentials(const float* x, size_t count) {
  const float maximum = largest_of(x, count);
  Vec sums = splat(0);
  for_vectors(count, [&](auto v) HWY_ATTR {
    sums = hn::Add(sums, exponential(hn::Sub(v.load(x, 2 * kLowest), splat(maximum))));
  });
  return {maximum, sum_of(sums)};
}

LogitSummary summarize_row(const float* x, size_t count) {
  const auto [largest, sum] = sum_exponentials(x, count);
  // An infinity times 0 is a NaN.
  Vec damage = splat(0);
  for_vectors(count, [&](auto v) HWY_ATTR { damage = hn::Or(damage, hn::Mul(v.load(x), splat(0))); });
  return {largest, largest + std::log(static_cast<double>(sum)) + sum_of(damage)};
}

float softmax_weights_row(const float* x, size_t count, float scale, float* y) {
  const Vec maximum = splat(largest_of(x, count));
  Vec sums = splat(0);
  for_vectors(count, [&](auto v) HWY_ATTR {
    const Vec weight =
        exponential(hn::Max(hn::Mul(hn::Sub(v.load(x, kLowest), maximum), splat(scale)), splat(kLowest)));
    v.store(weight, y);
    sums = hn::Add(sums, weight);
  });
  return sum_of(sums);
}

/// `label` is beyond `count` if another slice has it.
void softmax_gradient_row(float* logits, size_t count, size_t label, const float* totals, float cap) {
  const float weight = totals[SoftmaxTotals::kWeight];
  const Vec maximum = splat(totals[SoftmaxTotals::kMaximum]);
  const Vec factor = splat(weight / totals[SoftmaxTotals::kSum]);
  const auto share = [&](auto v)
                         HWY_ATTR { return hn::Mul(exponential(hn::Sub(v.load(logits, kLowest), maximum)), factor); };
  if (cap == 0) {
    for_vectors(count, [&](auto v) HWY_ATTR { v.store(share(v), logits); });
    if (label < count) logits[label] -= weight;
    return;
  }
  const auto slope = [&](Vec x) HWY_ATTR { return hn::NegMulAdd(hn::Mul(x, x), splat(1 / (cap * cap)), splat(1)); };
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Mul(share(v), slope(v.load(logits))), logits); });
  if (label < count) logits[label] -= weight * hn::GetLane(slope(splat(totals[SoftmaxTotals::kLabelLogit])));
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {

HWY_EXPORT(cap_row);
HWY_EXPORT(sum_exponentials);
HWY_EXPORT(summarize_row);
HWY_EXPORT(softmax_weights_row);
HWY_EXPORT(softmax_gradient_row);

namespace {

/// The label's column, or one beyond the slice.
size_t column_of_label(const LogitSlice& slice, size_t row) {
  const auto label = static_cast<size_t>(slice.labels[row]);
  return label < slice.first_token ? slice.logits.cols : label - slice.first_token;
}

void add_row_to_softmax(std::span<const float> logits, size_t label, float* totals) {
  using enum SoftmaxTotals::Column;
  const auto [maximum, sum] = HWY_DYNAMIC_DISPATCH(sum_exponentials)(logits.data(), logits.size());
  const float before = totals[kMaximum];
  if (label < logits.size()) totals[kLabelLogit] = logits[label];
  if (maximum > before) {
    const bool ties = label < logits.size() && logits[label] == maximum;
    totals[kLabelWins] = ties && std::ranges::count(logits.first(label), maximum) == 0 ? 1 : 0;
    totals[kMaximum] = maximum;
  }
  totals[kSum] = totals[kSum] * std::exp(before - totals[kMaximum]) + sum * std::exp(maximum - totals[kMaximum]);
}

/// Hides a soft label's listed tokens in a slice's row, so that the row's kernels see only the others.
class ListedTokens {
 public:
  struct Entry {
    float& place;
    float logit;
    float probability;
  };

  ListedTokens(const LogitSlice& slice, size_t row) {
    // Its exponential is 0 beside any logit, and its square is finite.
    constexpr float kHidden = -1e9F;
    const SoftLabel& label = slice.soft_labels[row];
    for (size_t index = 0; index < label.tokens.size(); ++index) {
      const size_t column = static_cast<size_t>(label.tokens[index]) - slice.first_token;
      if (column >= slice.logits.cols) continue;
      float& place = slice.logits.row(row)[column];
      entries_.push_back({place, std::exchange(place, kHidden), label.probabilities[index]});
    }
  }

  std::span<const Entry> entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

/// The others' share is summed by itself, since 1 less the listed ones' would lose all its digits.
void add_soft_label(const LogitSlice& slice, size_t row, float* totals) {
  using enum SoftmaxTotals::Column;
  const ListedTokens listed(slice, row);
  const auto [maximum, sum] = HWY_DYNAMIC_DISPATCH(sum_exponentials)(slice.logits.row(row), slice.logits.cols);
  const float before = std::exchange(totals[kRestMaximum], std::max(totals[kRestMaximum], maximum));
  totals[kRestSum] =
      totals[kRestSum] * std::exp(before - totals[kRestMaximum]) + sum * std::exp(maximum - totals[kRestMaximum]);
  double weighed = totals[kListedLogits];
  for (const ListedTokens::Entry& entry : listed.entries()) {
    entry.place = entry.logit;
    weighed += double{entry.probability} * entry.logit;
  }
  totals[kListedLogits] = static_cast<float>(weighed);
}

/// A listed token's is q - p. Another's is q less its share, by q, of the label's rest.
void soft_gradient_row(const LogitSlice& slice, size_t row, const float* totals) {
  using enum SoftmaxTotals::Column;
  const auto softmax = [&](float logit) { return std::exp(logit - totals[kMaximum]) / totals[kSum]; };
  std::array<float, SoftmaxTotals::kColumns> of_rest{};
  of_rest[kMaximum] = totals[kRestMaximum];
  of_rest[kSum] = 1;
  of_rest[kWeight] = totals[kWeight] * (softmax(totals[kRestMaximum]) - slice.soft_labels[row].rest / totals[kRestSum]);

  const ListedTokens listed(slice, row);
  HWY_DYNAMIC_DISPATCH(softmax_gradient_row)
  (slice.logits.row(row), slice.logits.cols, slice.logits.cols, of_rest.data(), slice.soft_cap);
  for (const auto& [place, logit, probability] : listed.entries()) {
    const float slope = slice.soft_cap > 0 ? 1 - logit * logit / (slice.soft_cap * slice.soft_cap) : 1;
    place = totals[kWeight] * (softmax(logit) - probability) * slope;
  }
}

}  // namespace

void SoftmaxTotals::reset(Matrix totals) {
  for (size_t row = 0; row < totals.rows; ++row) {
    std::fill_n(totals.row(row), totals.cols, 0.0F);
    totals.row(row)[kMaximum] = totals.row(row)[kRestMaximum] = -std::numeric_limits<float>::infinity();
  }
}

float SoftmaxTotals::log_probability(const float* row) {
  return (row[kLabelLogit] - row[kMaximum]) - std::log(row[kSum]);
}

float SoftmaxTotals::divergence(const float* row, const SoftLabel& label) {
  const double log_sum = row[kMaximum] + std::log(double{row[kSum]});
  const auto term = [](double p, double log_q) { return p > 0 ? p * (std::log(p) - log_q) : 0; };
  double sum = term(label.rest, row[kRestMaximum] + std::log(double{row[kRestSum]}) - log_sum) - row[kListedLogits];
  for (const float p : label.probabilities) sum += term(p, -log_sum);
  return static_cast<float>(sum);
}

LogitSummary summarize_logits(std::span<const float> logits) {
  return HWY_DYNAMIC_DISPATCH(summarize_row)(logits.data(), logits.size());
}

float softmax_weights(std::span<const float> logits, float temperature, std::span<float> weights) {
  return HWY_DYNAMIC_DISPATCH(softmax_weights_row)(logits.data(), logits.size(), 1 / temperature, weights.data());
}

void cap_softly(std::span<float> x, float cap) { HWY_DYNAMIC_DISPATCH(cap_row)(x.data(), x.size(), cap); }

void add_to_softmax(const Threads& threads, const LogitSlice& slice, Matrix totals) {
  threads.for_ranges(slice.logits.rows, 1, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const std::span<float> logits(slice.logits.row(row), slice.logits.cols);
      if (slice.soft_cap > 0) cap_softly(logits, slice.soft_cap);
      add_row_to_softmax(logits, column_of_label(slice, row), totals.row(row));
      if (!slice.soft_labels.empty()) add_soft_label(slice, row, totals.row(row));
    }
  });
}

void softmax_gradient(const Threads& threads, const LogitSlice& slice, ConstMatrix totals) {
  threads.for_ranges(slice.logits.rows, 1, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      if (!slice.soft_labels.empty()) {
        soft_gradient_row(slice, row, totals.row(row));
        continue;
      }
      HWY_DYNAMIC_DISPATCH(softmax_gradient_row)
      (slice.logits.row(row), slice.logits.cols, column_of_label(slice, row), totals.row(row), slice.soft_cap);
    }
  });
}

}  // namespace stagecoach
#endif
