#include "tasks/embed/retrieval.h"

#include <algorithm>
#include <numeric>

#include "kernels/matmul.h"

namespace stagecoach {
namespace {

constexpr size_t kVectorsAtOnce = 256;

}  // namespace

void Retrieval::add(const ContrastiveObjective& batch) {
  const ConstMatrix units = batch.units();
  const std::vector<std::uint64_t>& keys = batch.keys();
  width_ = units.cols;
  const auto store = [&](size_t row, File& file) { file.append(std::as_bytes(std::span(units.row(row), width_))); };
  for (size_t query = 0; query < keys.size(); query += batch.sequences_per_sample()) {
    for (size_t row = query + 1; row < query + batch.sequences_per_sample(); ++row) {
      if (keys[row] != 0 && documents_.emplace(keys[row], documents_.size()).second) store(row, document_vectors_);
    }
    store(query, query_vectors_);
    queries_.push_back({keys[query], documents_.at(keys[query + 1])});
    positives_.emplace(keys[query], queries_.back().positive);
  }
}

Tensor Retrieval::rows_of(const File& vectors, Range rows) const {
  Tensor some({rows.size(), width_});
  vectors.read(float_bytes(rows.begin, width_), some.bytes());
  return some;
}

std::vector<size_t> Retrieval::ranks_of(const Workspace& workspace, Range some) const {
  const Tensor queries = rows_of(query_vectors_, some);
  std::vector<float> own_scores;
  for (size_t row = 0; row < some.size(); ++row) {
    const size_t positive = queries_[some.begin + row].positive;
    const Tensor vector = rows_of(document_vectors_, {positive, positive + 1});
    own_scores.push_back(
        std::inner_product(vector.floats().begin(), vector.floats().end(), queries.matrix().row(row), 0.0F));
  }
  std::vector<size_t> ranks(some.size(), 1);
  for (size_t first = 0; first < documents_.size(); first += kVectorsAtOnce) {
    const Range documents = run_from(first, kVectorsAtOnce, documents_.size());
    Tensor scores({some.size(), documents.size()});
    matmul(workspace, Product::kABt, queries.matrix(), rows_of(document_vectors_, documents).any_matrix(),
           scores.matrix());
    for (size_t row = 0; row < some.size(); ++row) {
      const std::span<float> line(scores.matrix().row(row), documents.size());
      const auto leave_out = [&](size_t document) {
        if (documents.contains(document)) line[document - first] = -2;
      };
      const std::uint64_t key = queries_[some.begin + row].key;
      for (auto [entry, end] = positives_.equal_range(key); entry != end; ++entry) leave_out(entry->second);
      if (documents_.contains(key)) leave_out(documents_.at(key));
      // A tie counts against the model, to within the rounding of the two sums.
      constexpr float kRounding = 1e-6F;
      ranks[row] += static_cast<size_t>(
          std::ranges::count_if(line, [&](float score) { return score >= own_scores[row] - kRounding; }));
    }
  }
  return ranks;
}

Metrics Retrieval::metrics(const Workspace& workspace) const {
  Metrics sums{{"recall_at_1"}, {"recall_at_10"}, {"mrr"}};
  for (size_t first = 0; first < queries_.size(); first += kVectorsAtOnce) {
    for (const size_t rank : ranks_of(workspace, run_from(first, kVectorsAtOnce, queries_.size()))) {
      sums[0].value += rank == 1 ? 1 : 0;
      sums[1].value += rank <= 10 ? 1 : 0;
      sums[2].value += ratio(1, rank);
    }
  }
  for (Metric& metric : sums) metric.value = ratio(metric.value, queries_.size());
  return sums;
}

}  // namespace stagecoach
