#include "runtime/decoding/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/error.h"

namespace stagecoach {

Token choose_token(std::span<const float> logits, const LogitSummary& summary, const Sampling& sampling, double draw) {
  if (!std::isfinite(summary.log_sum)) {
    throw InputError("the model's output is not a number, so its weights are damaged.");
  }
  const auto best = std::ranges::find(logits, summary.largest);
  if (sampling.temperature == 0) return static_cast<Token>(best - logits.begin());

  if (sampling.top_k == 0 && sampling.top_p == 1) {
    // Nothing is cut off, so the tokens need no sorting.
    std::vector<float> weights(logits.size());
    double left = draw * softmax_weights(logits, static_cast<float>(sampling.temperature), weights);
    const auto drawn = std::ranges::find_if(weights, [&](float weight) { return (left -= weight) < 0; });
    return static_cast<Token>(drawn != weights.end() ? drawn - weights.begin() : best - logits.begin());
  }

  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const size_t count = sampling.top_k == 0 ? order.size() : std::min(sampling.top_k, order.size());
  std::ranges::partial_sort(order, order.begin() + static_cast<std::ptrdiff_t>(count), std::greater(),
                            [&](size_t id) { return logits[id]; });
  std::vector<double> sums(count);
  double total = 0;
  for (size_t place = 0; place < count; ++place) {
    sums[place] = total += std::exp((logits[order[place]] - *best) / sampling.temperature);
  }
  const double kept = *std::ranges::lower_bound(sums, sampling.top_p * total);
  return static_cast<Token>(order[static_cast<size_t>(std::ranges::lower_bound(sums, draw * kept) - sums.begin())]);
}

}  // namespace stagecoach
