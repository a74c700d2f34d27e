#pragma once

#include "tensor/workspace.h"

namespace stagecoach {

/// Which factors are transposed.
enum class Product { kAB, kABt, kAtB };

struct MatmulOptions {
  /// Add to c, instead of replacing it.
  bool accumulate = false;
  float scale = 1;
};

/// c = scale * a b, in OpenBLAS. Threads make single-threaded calls on blocks of c that its shape alone decides.
/// OpenBLAS has no 16-bit `b`, so that goes to `multiply`.
void matmul(const Workspace& workspace, Product product, ConstMatrix a, AnyMatrix b, Matrix c,
            MatmulOptions options = {});

/// The most that `matmul` takes from the pool.
size_t matmul_scratch_bytes(Dtype b, size_t threads);

/// What OpenBLAS keeps resident for each thread once it has made products with up to `rows` rows.
size_t blas_buffer_bytes(size_t rows);

}  // namespace stagecoach
