#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "tensor/matrix.h"

namespace stagecoach {

/// DoRA's last step in merging a weight, which may come in runs of rows: each output's weights get their length.
class OutputLengths {
 public:
  /// If `transposed`, an output is a column.
  OutputLengths(std::span<const float> lengths, bool transposed)
      : lengths_(lengths), transposed_(transposed), squares_(lengths.size()) {}

  /// Every row is measured before any is scaled. `rows` starts at the weight's row `first`.
  void measure(ConstMatrix rows, size_t first) {
    for (size_t row = 0; row < rows.rows; ++row) {
      for (size_t col = 0; col < rows.cols; ++col) {
        squares_[transposed_ ? col : first + row] += double{rows.row(row)[col]} * rows.row(row)[col];
      }
    }
  }

  void scale(Matrix rows, size_t first) const {
    std::vector<float> factors(transposed_ ? rows.cols : rows.rows);
    for (size_t index = 0; index < factors.size(); ++index) {
      const size_t output = transposed_ ? index : first + index;
      factors[index] = static_cast<float>(lengths_[output] / std::sqrt(squares_[output]));
    }
    for (size_t row = 0; row < rows.rows; ++row) {
      for (size_t col = 0; col < rows.cols; ++col) rows.row(row)[col] *= factors[transposed_ ? col : row];
    }
  }

 private:
  std::span<const float> lengths_;
  bool transposed_;
  std::vector<double> squares_;
};

}  // namespace stagecoach
