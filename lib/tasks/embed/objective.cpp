#include "tasks/embed/objective.h"

#include <cmath>
#include <numeric>

#include "kernels/matmul.h"
#include "model/layers/sequence_head.h"

namespace stagecoach {

double ContrastiveObjective::term_of(size_t sample, std::span<float> scores) const {
  const size_t query = sample * each_;
  std::vector<std::uint64_t> own{0, keys_[query]};
  for (size_t other = 0; other < keys_.size(); other += each_) {
    if (keys_[other] == keys_[query]) own.push_back(keys_[other + 1]);
  }
  std::ranges::sort(own);
  const auto counts = [&](size_t row) {
    return row == query + 1 || (row % each_ != 0 && !std::ranges::binary_search(own, keys_[row]));
  };
  // No score is above `kScale`, so the exponentials are in range.
  double sum = 0;
  const double positive = scores[query + 1];
  for (size_t row = 0; row < scores.size(); ++row) sum += scores[row] = counts(row) ? std::exp(scores[row]) : 0;
  for (float& score : scores) score = static_cast<float>(score / sum);
  scores[query + 1] -= 1;
  return std::log(sum) - positive;
}

double ContrastiveObjective::survey(const Workspace& workspace, ConstMatrix rows) const {
  const size_t samples = rows.rows / each_;
  units_ = gradient_ = Tensor({rows.rows, rows.cols});
  copy_to(workspace.threads, rows, units_.matrix());
  const std::vector<float> lengths = scale_to_unit_length(units_.matrix());
  std::ranges::fill(gradient_.floats(), 0.0F);
  terms_.resize(samples);
  const auto queries_in = [&](Tensor& all, Range some) {
    return Matrix{all.matrix().row(some.begin * each_), some.size(), rows.cols, each_ * rows.cols};
  };
  for (size_t first = 0; first < samples; first += kMostScratchCols) {
    const Range some = run_from(first, kMostScratchCols, samples);
    Tensor scores({some.size(), rows.rows});
    matmul(workspace, Product::kABt, queries_in(units_, some), units_.matrix(), scores.matrix(), {.scale = kScale});
    workspace.threads.for_each(some.size(), [&](size_t row, size_t) {
      terms_[first + row] = term_of(first + row, {scores.matrix().row(row), rows.rows});
    });
    const MatmulOptions adding{.accumulate = true, .scale = kScale};
    matmul(workspace, Product::kAB, scores.matrix(), units_.matrix(), queries_in(gradient_, some), adding);
    matmul(workspace, Product::kAtB, scores.matrix(), queries_in(units_, some), gradient_.matrix(), adding);
  }
  unscale_gradient(units_.matrix(), lengths, gradient_.matrix());
  return std::accumulate(terms_.begin(), terms_.end(), 0.0);
}

double ContrastiveObjective::differentiate(const Workspace& workspace, Range sequences, Matrix rows,
                                           double scale) const {
  if (sequences.size() == keys_.size()) survey(workspace, rows);
  scale_to(workspace.threads, gradient_.matrix().slice_rows(sequences), static_cast<float>(scale), rows);
  const auto own = std::span(terms_).subspan(sequences.begin / each_, sequences.size() / each_);
  return std::accumulate(own.begin(), own.end(), 0.0);
}

}  // namespace stagecoach
