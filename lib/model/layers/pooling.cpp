#include "model/layers/pooling.h"

#include <algorithm>
#include <cmath>

namespace stagecoach {
namespace {

/// Of any kind but `kMax`.
float weight_of_row(Pooling pooling, PooledRows sequence, size_t row) {
  const size_t end = sequence.rows.rows;
  const auto count = static_cast<float>(end - sequence.first);
  if (pooling == Pooling::kMean) return 1 / count;
  if (pooling == Pooling::kSumOverRoot) return 1 / std::sqrt(count);
  if (pooling == Pooling::kMeanByPosition) {
    return 2 * static_cast<float>(row + 1) / (count * static_cast<float>(sequence.first + end + 1));
  }
  return row == (pooling == Pooling::kFirst ? sequence.first : end - 1) ? 1 : 0;
}

size_t row_of_maximum(PooledRows sequence, size_t col) {
  size_t best = sequence.first;
  for (size_t row = best + 1; row < sequence.rows.rows; ++row) {
    if (sequence.rows.row(row)[col] > sequence.rows.row(best)[col]) best = row;
  }
  return best;
}

void add_weighted(float weight, const float* from, size_t count, float* to) {
  for (size_t col = 0; col < count && weight != 0; ++col) to[col] += weight * from[col];
}

}  // namespace

void pool(Pooling pooling, PooledRows sequence, Matrix pooled) {
  const ConstMatrix rows = sequence.rows;
  std::fill_n(pooled.data, pooled.cols, 0.0F);
  if (sequence.first == rows.rows) return;
  for (size_t col = 0; col < rows.cols && pooling == Pooling::kMax; ++col) {
    pooled.data[col] = rows.row(row_of_maximum(sequence, col))[col];
  }
  for (size_t row = sequence.first; row < rows.rows && pooling != Pooling::kMax; ++row) {
    add_weighted(weight_of_row(pooling, sequence, row), rows.row(row), rows.cols, pooled.data);
  }
}

void add_pooling_gradient(Pooling pooling, PooledRows sequence, ConstMatrix grad_pooled, Matrix grad_rows) {
  if (sequence.first == grad_rows.rows) return;
  for (size_t col = 0; col < grad_rows.cols && pooling == Pooling::kMax; ++col) {
    grad_rows.row(row_of_maximum(sequence, col))[col] += grad_pooled.data[col];
  }
  for (size_t row = sequence.first; row < grad_rows.rows && pooling != Pooling::kMax; ++row) {
    add_weighted(weight_of_row(pooling, sequence, row), grad_pooled.data, grad_rows.cols, grad_rows.row(row));
  }
}

}  // namespace stagecoach
