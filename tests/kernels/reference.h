#pragma once

#include <doctest/doctest.h>

#include <vector>

#include "kernels/convert.h"
#include "kernels/cpu.h"
#include "kernels/engine.h"
#include "support/tensors.h"
#include "tensor/workspace.h"

namespace stagecoach::test {

/// A few roundings of a float.
inline constexpr double kRounding = 2e-6;

/// A matrix for the slow, obvious versions of the kernels.
struct Doubles {
  Doubles(size_t rows, size_t cols) : rows(rows), cols(cols), values(rows * cols) {}
  explicit Doubles(const Tensor& tensor)
      : rows(tensor.rows()), cols(tensor.cols()), values(tensor.floats().begin(), tensor.floats().end()) {}

  double* operator[](size_t row) { return values.data() + row * cols; }
  const double* operator[](size_t row) const { return values.data() + row * cols; }

  size_t rows;
  size_t cols;
  std::vector<double> values;
};

inline double error_of(const Tensor& found, const Doubles& expected) {
  return relative_error(found.floats(), expected.values);
}

/// NaNs, so that whatever a kernel fails to write, or reads before writing, shows.
inline Tensor unwritten(size_t rows, size_t cols, BufferPool* pool = nullptr) {
  Tensor tensor({rows, cols}, pool);
  std::ranges::fill(tensor.bytes(), std::byte{0xff});
  return tensor;
}

inline Tensor narrowed(const Tensor& floats, Dtype dtype) {
  Tensor stored({floats.rows(), floats.cols(), dtype});
  narrow(floats.floats(), dtype, stored.bytes());
  return stored;
}

inline Tensor widened(const Tensor& stored) {
  Tensor floats = unwritten(stored.rows(), stored.cols());
  widen(stored.any_matrix(), floats.matrix());
  return floats;
}

inline Doubles slow_product(const Doubles& a, bool a_transposed, const Doubles& b, bool b_transposed) {
  Doubles c(a_transposed ? a.cols : a.rows, b_transposed ? b.rows : b.cols);
  for (size_t i = 0; i < c.rows; ++i) {
    for (size_t j = 0; j < c.cols; ++j) {
      for (size_t k = 0; k < (a_transposed ? a.rows : a.cols); ++k) {
        c[i][j] += (a_transposed ? a[k][i] : a[i][k]) * (b_transposed ? b[j][k] : b[k][j]);
      }
    }
  }
  return c;
}

/// Those that this CPU, under its present instruction set, can run: for floats, or else for 8 bits.
inline void for_each_engine(FunctionRef<void(Engine)> body, bool int8 = false) {
  for (const Engine engine : kEngines) {
    if (can_run(engine) && (precision_of(engine) == Precision::kInt8) == int8) body(engine);
  }
}

inline void for_each_int8_engine(FunctionRef<void(Engine)> body) { for_each_engine(body, true); }

/// Runs `body` under each instruction set with 1, 2 and 3 threads, on a pool that is full of NaNs.
inline void for_each_workspace(FunctionRef<void(const Workspace&)> body) {
  BufferPool pool;
  for_each_instruction_set([&] {
    for (const size_t threads : {1U, 2U, 3U}) {
      INFO(simd_name(), " on ", threads, " threads");
      unwritten(1, 256 * kKiB, &pool);
      body({Threads(threads), &pool});
    }
  });
}

}  // namespace stagecoach::test
