#include "kernels/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "kernels/convert.h"

namespace stagecoach {
namespace {

/// OpenBLAS packs as many rows as it is given, so this bounds its resident buffer.
constexpr size_t kMostRows = 2048;
/// A widened panel of b: kPanelDepth of the summed dimension by kPanelCols of c's columns.
constexpr size_t kPanelCols = 640;
constexpr size_t kPanelDepth = 640;
/// Threads' blocks start at multiples of OpenBLAS's register tiles.
constexpr size_t kRowGrain = 12;
constexpr size_t kColGrain = 32;
/// Fewer multiplications than this are not worth waking a thread for.
constexpr size_t kLeastWork = 1 << 16;

blasint blas_int(size_t value) { return static_cast<blasint>(value); }

void call_blas(Product product, ConstMatrix a, ConstMatrix b, Matrix c, MatmulOptions options) {
  const float beta = options.accumulate ? 1 : 0;
  if (c.rows == 1 && product != Product::kAtB) {
    if (!options.accumulate) std::fill_n(c.data, c.cols, 0.0F);
    cblas_sgemv(CblasRowMajor, product == Product::kABt ? CblasNoTrans : CblasTrans, blas_int(b.rows), blas_int(b.cols),
                options.scale, b.data, blas_int(b.stride), a.data, 1, 1, c.data, 1);
    return;
  }
  cblas_sgemm(CblasRowMajor, product == Product::kAtB ? CblasTrans : CblasNoTrans,
              product == Product::kABt ? CblasTrans : CblasNoTrans, blas_int(c.rows), blas_int(c.cols),
              blas_int(product == Product::kAtB ? a.rows : a.cols), options.scale, a.data, blas_int(a.stride), b.data,
              blas_int(b.stride), beta, c.data, blas_int(c.stride));
}

/// One product, of which each call computes a block.
struct Multiplication {
  Product product;
  ConstMatrix a;
  AnyMatrix b;
  Matrix c;
  MatmulOptions options;

  size_t depth() const { return product == Product::kAtB ? a.rows : a.cols; }
  ConstMatrix part_of_a(Range rows, Range inner) const {
    return product == Product::kAtB ? a.slice_cols(rows).slice_rows(inner) : a.slice_rows(rows).slice_cols(inner);
  }
  AnyMatrix part_of_b(Range inner, Range cols) const {
    return product == Product::kABt ? b.slice_rows(cols).slice_cols(inner) : b.slice_rows(inner).slice_cols(cols);
  }

  void multiply(Range rows, Range inner, Range cols, ConstMatrix floats_of_b) const {
    for (size_t row = rows.begin; row < rows.end; row += kMostRows) {
      const Range some{row, std::min(row + kMostRows, rows.end)};
      call_blas(product, part_of_a(some, inner), floats_of_b, c.slice_rows(some).slice_cols(cols),
                {options.accumulate || inner.begin > 0, options.scale});
    }
  }

  void multiply_widening(Range rows, Range cols, float* scratch) const {
    for (size_t col = cols.begin; col < cols.end; col += kPanelCols) {
      for (size_t at = 0; at < depth(); at += kPanelDepth) {
        const Range some_cols{col, std::min(col + kPanelCols, cols.end)};
        const Range inner{at, std::min(at + kPanelDepth, depth())};
        const AnyMatrix stored = part_of_b(inner, some_cols);
        const Matrix panel{scratch, stored.rows, stored.cols};
        widen(stored, panel);
        multiply(rows, inner, some_cols, panel);
      }
    }
  }
};

struct Grid {
  size_t rows = 1;
  size_t cols = 1;
};

/// The cut of c among threads whose largest block costs least: its area, plus its sides for packing.
/// Where c's rows are tokens, cutting its columns costs extra: the loops before and after split by tokens,
/// so the activations would cross between the cores' caches twice.
Grid choose_grid(Product product, Matrix c, size_t threads) {
  constexpr size_t kPackingCost = 16;
  const size_t row_cost = (product == Product::kAtB ? 1 : 5) * kPackingCost;
  Grid best;
  size_t least = std::numeric_limits<size_t>::max();
  for (size_t rows = 1; rows <= threads; ++rows) {
    const size_t height = round_up(ceil_div(c.rows, rows), kRowGrain);
    const size_t width = round_up(ceil_div(c.cols, threads / rows), kColGrain);
    const size_t cost = height * width + row_cost * height + kPackingCost * width;
    if (cost < least) {
      least = cost;
      best = {rows, threads / rows};
    }
  }
  return best;
}

Range block(size_t count, size_t grain, size_t parts, size_t index) {
  const Range grains = share(ceil_div(count, grain), parts, index);
  return {std::min(grains.begin * grain, count), std::min(grains.end * grain, count)};
}

}  // namespace

void matmul(const Workspace& workspace, Product product, ConstMatrix a, AnyMatrix b, Matrix c, MatmulOptions options) {
  const Multiplication whole{product, a, b, c, options};
  const bool b_transposed = product == Product::kABt;
  if (c.rows != (product == Product::kAtB ? a.cols : a.rows) || c.cols != (b_transposed ? b.rows : b.cols) ||
      whole.depth() != (b_transposed ? b.cols : b.rows)) {
    throw Error("matmul: [{}, {}] and [{}, {}] do not make [{}, {}]", a.rows, a.cols, b.rows, b.cols, c.rows, c.cols);
  }
  // Our threads own the cores. The call frees OpenBLAS's buffers, so it comes before any thread can hold one.
  [[maybe_unused]] static const bool single_threaded = (openblas_set_num_threads(1), true);
  const size_t threads = std::clamp<size_t>(c.rows * c.cols * whole.depth() / kLeastWork, 1, workspace.threads.count());
  const Grid grid = choose_grid(product, c, threads);
  const size_t blocks = grid.rows * grid.cols;
  Tensor scratch = workspace.floats(b.dtype == Dtype::kF32 ? 0 : blocks, kPanelCols * kPanelDepth);
  const Matrix panels = scratch.matrix();
  workspace.threads.for_ranges(blocks, 1, [&](Range mine) {
    const Range rows = block(c.rows, kRowGrain, grid.rows, mine.begin / grid.cols);
    const Range cols = block(c.cols, kColGrain, grid.cols, mine.begin % grid.cols);
    if (cols.size() == 0) return;
    if (panels.empty()) {
      const Range inner{0, whole.depth()};
      whole.multiply(rows, inner, cols, whole.part_of_b(inner, cols).floats());
    } else {
      whole.multiply_widening(rows, cols, panels.row(mine.begin));
    }
  });
}

size_t matmul_scratch_bytes(Dtype b, size_t threads) {
  return b == Dtype::kF32 ? 0 : float_bytes(threads, kPanelCols * kPanelDepth);
}

size_t blas_buffer_bytes(size_t rows) {
  // The x86-64 kernels pack up to 448 of the summed dimension at once, and up to 768 columns.
  return float_bytes(448, std::min(rows, kMostRows) + 768);
}

}  // namespace stagecoach
