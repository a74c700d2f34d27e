#include "kernels/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "kernels/product.h"

namespace stagecoach {
namespace {

/// A call's block of c. OpenBLAS chooses its order of sums by a call's shape, so the threads have no say in it.
constexpr size_t kBlockRows = 384;
constexpr size_t kBlockCols = 384;
/// OpenBLAS's register tiles divide this.
constexpr size_t kBlockGrain = 16;
/// OpenBLAS has two buffers for each thread that its build allows for, which on Debian is 64, and keeps one itself.
constexpr size_t kMostCallers = 96;

blasint blas_int(size_t value) { return static_cast<blasint>(value); }

void call_blas(Product product, ConstMatrix a, ConstMatrix b, Matrix c, MatmulOptions options) {
  cblas_sgemm(CblasRowMajor, product == Product::kAtB ? CblasTrans : CblasNoTrans,
              product == Product::kABt ? CblasTrans : CblasNoTrans, blas_int(c.rows), blas_int(c.cols),
              blas_int(product == Product::kAtB ? a.rows : a.cols), options.scale, a.data, blas_int(a.stride), b.data,
              blas_int(b.stride), options.accumulate ? 1 : 0, c.data, blas_int(c.stride));
}

/// Of nearly equal blocks. Unless they are many, their count is a power of two, as most counts of threads divide that.
size_t block_size(size_t count, size_t most) {
  const size_t blocks = ceil_div(count, most);
  return round_up(ceil_div(count, blocks > 64 ? blocks : std::bit_ceil(blocks)), kBlockGrain);
}

}  // namespace

void matmul(const Workspace& workspace, Product product, ConstMatrix a, AnyMatrix b, Matrix c, MatmulOptions options) {
  const Factor left{a, product == Product::kAtB};
  const Factor right{b, product == Product::kABt};
  if (c.rows != left.rows() || c.cols != right.cols() || left.cols() != right.rows()) {
    throw Error("matmul: [{}, {}] and [{}, {}] do not make [{}, {}]", a.rows, a.cols, b.rows, b.cols, c.rows, c.cols);
  }
  if (c.rows == 0 || c.cols == 0) return;
  if (b.dtype != Dtype::kF32) {
    return multiply(workspace, Engine::kFloats, left, right, c,
                    {options.accumulate ? AnyMatrix(c) : AnyMatrix(), {}, options.scale});
  }
  // Our threads own the cores. The call frees OpenBLAS's buffers, so it comes before any thread can hold one.
  [[maybe_unused]] static const bool single_threaded = (openblas_set_num_threads(1), true);

  const size_t height = block_size(c.rows, kBlockRows);
  const size_t width = block_size(c.cols, kBlockCols);
  const size_t across = ceil_div(c.cols, width);
  const size_t blocks = ceil_div(c.rows, height) * across;
  const size_t callers = std::min({workspace.threads.count(), blocks, kMostCallers});
  const Range depth{0, left.cols()};
  workspace.threads.for_shares(callers, [&](size_t caller) {
    const Range mine = share(blocks, callers, caller);
    for (size_t block = mine.begin; block < mine.end; ++block) {
      const Range rows = run_from(block / across * height, height, c.rows);
      const Range cols = run_from(block % across * width, width, c.cols);
      call_blas(product, left.slice(rows, depth).stored.floats(), right.slice(depth, cols).stored.floats(),
                c.slice_rows(rows).slice_cols(cols), options);
    }
  });
}

size_t matmul_scratch_bytes(Dtype b, size_t threads) {
  constexpr size_t kAnySize = 1 << 20;
  return b == Dtype::kF32 ? 0 : product_scratch_bytes(Engine::kRounded, kAnySize, kAnySize, threads);
}

size_t blas_buffer_bytes(size_t rows) {
  // The x86-64 kernels pack up to 448 of the summed dimension at once.
  return float_bytes(448, std::min(rows, kBlockRows) + kBlockCols);
}

}  // namespace stagecoach
