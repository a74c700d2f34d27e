#pragma once

#include "kernels/product.h"

namespace stagecoach {

/// A product in 8 bits, as `multiply` runs it.
class Int8Multiplication {
 public:
  Int8Multiplication(Engine engine, const WholeProduct& product) : engine_(engine), product_(product) {}

  /// The floats that it needs for the rounded left factor, and for each thread.
  static size_t left_size(Engine engine, size_t rows, size_t depth);
  static size_t thread_size(size_t rows);
  size_t left_size() const { return left_size(engine_, product_.c.rows, product_.a.cols()); }
  size_t thread_size() const { return thread_size(product_.c.rows); }

  /// `scratch` has a row for each thread.
  void run(const Threads& threads, float* left, Matrix scratch) const;

 private:
  Engine engine_;
  WholeProduct product_;
};

}  // namespace stagecoach
