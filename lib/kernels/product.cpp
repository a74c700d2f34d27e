#include "kernels/product.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/int8_product.h"
#include "kernels/matmul.h"
#include "kernels/panel_tasks.h"
#include "kernels/x86/amx.h"
#include "kernels/x86/onednn.h"

// A thread works on one panel's columns of some rows of c, a *block* of the summed dimension at a time. That block of
// the panel stays in its cache while the rows pass by, and meanwhile the next one is fetched.

namespace stagecoach {
namespace {

constexpr size_t kMostBlockWords = 384;
constexpr size_t kSlabBlocks = 8;

constexpr size_t kAmxBlockWords = 256;
constexpr size_t kAmxPanelCostInRows = 96;

/// AMX is so fast that a block of the left factor must serve several panels while it is in the cache.
size_t most_task_panels(Engine engine) { return engine == Engine::kAmx ? 4 : 1; }

/// With fewer for each thread, one large product would keep the others waiting.
bool shares_by_product(size_t products, size_t threads) { return products >= 4 * threads; }

/// The cut of the summed dimension into nearly equal blocks.
struct Blocks {
  Blocks(Engine engine, size_t depth)
      : depth(depth),
        per_word(word_depth(precision_of(engine))),
        most_words(engine == Engine::kAmx ? kAmxBlockWords : kMostBlockWords),
        task_panels(most_task_panels(engine)) {
    const size_t all = std::max<size_t>(1, ceil_div(depth, per_word));
    words = round_up(ceil_div(all, ceil_div(all, most_words)), PackedWeight::kWordGrain);
    count = ceil_div(all, words);
  }

  Range elements(size_t block) const { return run_from(block * words * per_word, words * per_word, depth); }
  size_t used_words(size_t block) const { return ceil_div(elements(block).size(), per_word); }
  size_t padded_words(size_t block) const { return round_up(used_words(block), PackedWeight::kWordGrain); }

  size_t depth;
  size_t per_word;
  size_t most_words;
  size_t task_panels;
  size_t words = 0;
  size_t count = 0;
};

/// One thread's memory.
struct Scratch {
  static constexpr size_t kUnpackedFloats = kPanelCols * kPanelCols;

  static size_t floats(const Blocks& blocks, size_t rows) {
    return blocks.words * kPanelCols + kUnpackedFloats +
           (blocks.count > 1 ? std::min(rows, kMostTaskRows) * blocks.task_panels * kPanelCols : 0);
  }
  Scratch(const Blocks& blocks, float* memory)
      : panel(memory), unpacked(panel + blocks.words * kPanelCols), sums(unpacked + kUnpackedFloats) {}

  float* panel;
  float* unpacked;
  /// Between the blocks of a product whose result is rounded.
  float* sums;
};

size_t left_floats(const Blocks& blocks, size_t rows) {
  return round_up(std::min(rows, kSlabRows), kOneDnnRowGrain) *
         std::min(round_up(ceil_div(blocks.depth, blocks.per_word), PackedWeight::kWordGrain),
                  kSlabBlocks * kMostBlockWords);
}

/// Some rows and some blocks of a product.
class Slab {
 public:
  Slab(Engine engine, const Blocks& blocks, Range some, const WholeProduct& product)
      : engine_(engine),
        precision_(precision_of(engine)),
        blocks_(blocks),
        some_(some),
        a_(product.a),
        b_(product.b),
        c_(product.c),
        epilogue_(product.epilogue) {}

  /// `left` is null for a left factor that is used where it lies.
  void run(const Threads& threads, float* left, Matrix scratch) {
    left_ = left;
    if (left_) engine_ == Engine::kAmx ? pack_strips(threads) : pack_rows(threads);
    const TaskShape shape = engine_ == Engine::kAmx ? TaskShape{kAmxSquare, blocks_.task_panels, kAmxPanelCostInRows}
                                                    : TaskShape{engine_ == Engine::kOneDnn ? kOneDnnRows : kRowGrain};
    for_panel_tasks(threads, c_.rows, c_.cols, std::min(blocks_.depth, some_.size() * blocks_.words), shape,
                    [&](const PanelTask& task) {
                      run_task(task, {blocks_, scratch.row(task.thread)});
                    });
  }

 private:
  Matrix packed_left(size_t block) const {
    const size_t rows = round_up(c_.rows, kOneDnnRowGrain);
    return {left_ + (block - some_.begin) * rows * blocks_.words, rows, blocks_.padded_words(block)};
  }

  void pack_rows(const Threads& threads) const {
    threads.for_ranges(c_.rows, a_.transposed ? kOneDnnRowGrain : 4, [&](Range mine) {
      // The words of a transpose are written a few at a time to each row, so those rows must stay in the cache.
      constexpr size_t kRowsAtOnce = 256;
      for (size_t row = mine.begin; row < mine.end; row += kRowsAtOnce) {
        const Range rows = run_from(row, kRowsAtOnce, mine.end);
        for (size_t block = some_.begin; block < some_.end; ++block) {
          const Matrix words = packed_left(block);
          const bool pad = engine_ == Engine::kOneDnn && rows.end == c_.rows;
          pack_left(precision_, a_.slice(rows, blocks_.elements(block)),
                    words.slice_rows({row, pad ? words.rows : rows.end}));
        }
      }
    });
  }

  void pack_strips(const Threads& threads) const {
    threads.for_ranges(ceil_div(c_.rows, kAmxSquare) * some_.size(), 1, [&](Range tasks) {
      alignas(64) std::array<float, kAmxSquare * kAmxBlockWords> by_row;
      for (size_t task = tasks.begin; task < tasks.end; ++task) {
        const Range rows = run_from(task / some_.size() * kAmxSquare, kAmxSquare, c_.rows);
        const size_t block = some_.begin + task % some_.size();
        const Matrix words{by_row.data(), rows.size(), blocks_.padded_words(block)};
        pack_left(precision_, a_.slice(rows, blocks_.elements(block)), words);
        order_by_steps(words, packed_left(block).row(rows.begin));
      }
    });
  }

  LeftWords left_words(Range rows, size_t block) const {
    if (engine_ == Engine::kAmx) return LeftWords::steps_of(packed_left(block).slice_rows(rows));
    if (left_) return LeftWords::rows_of(packed_left(block).slice_rows(rows));
    const AnyMatrix own = a_.slice(rows, blocks_.elements(block)).stored;
    return {reinterpret_cast<const float*>(own.data), own.stride / blocks_.per_word};
  }

  bool reads_packed() const { return b_.packed && (!b_.backwards || b_.plain.stored.empty()); }

  bool widens_in_registers(Range depth) const {
    return c_.rows == 1 && engine_ == Engine::kFloats && b_.packed && b_.packed->quantized() && !b_.backwards &&
           depth.size() % 8 == 0;
  }

  /// Where `right_words` will read, if that is in one piece.
  AnyMatrix source_of(size_t block, Range cols) const {
    if (cols.size() == 0 || (c_.rows <= kFewRows && !b_.backwards)) return {};
    const Range depth = blocks_.elements(block);
    if (!reads_packed()) return b_.plain.slice(depth, cols).stored;
    if (!b_.backwards) return b_.packed->panel(cols.begin, depth);
    const ConstMatrix first = b_.packed->panel(depth.begin, cols);
    const size_t panels = ceil_div(depth.size(), kPanelCols);
    const auto stride =
        panels > 1 ? static_cast<size_t>(b_.packed->panel(depth.begin + kPanelCols, cols).data - first.data) : 0;
    return ConstMatrix{first.data, panels, first.rows * kPanelCols, stride};
  }

  /// Sets the product's panel: the weight's own where that will do, or else one made in `scratch`.
  void right_words(size_t block, Range cols, Scratch scratch, PanelProduct& product) const {
    const Range depth = blocks_.elements(block);
    const Matrix made{scratch.panel, blocks_.padded_words(block), kPanelCols};
    product.panel = made.slice_rows({0, blocks_.used_words(block)});
    if (!reads_packed()) return pack_right(precision_, b_.plain.slice(depth, cols), made);
    if (b_.backwards) {
      for (size_t at = depth.begin; at < depth.end;) {
        const Range outputs{at, std::min(round_up(at + 1, kPanelCols), depth.end)};
        const size_t end = outputs.end == depth.end ? made.rows : (outputs.end - depth.begin) / blocks_.per_word;
        b_.packed->pack_transpose(precision_, cols, outputs, scratch.unpacked,
                                  made.slice_rows({(at - depth.begin) / blocks_.per_word, end}));
        at = outputs.end;
      }
      return;
    }
    if (b_.packed->quantized()) return widen_codes(b_.packed->codes(cols.begin, depth), precision_, made);
    const ConstMatrix held = b_.packed->panel(cols.begin, depth);
    if (b_.packed->holding() == precision_) {
      product.panel = held;
    } else if (precision_ == Precision::kBf16) {
      pack_right(precision_, as_is(held), made);
    } else if (c_.rows <= kFewRows && depth.size() % 2 == 0) {
      product.panel = held;
      product.paired_panel = true;
    } else {
      widen_panel(held, made);
    }
  }

  void run_task(const PanelTask& task, Scratch scratch) const {
    const auto panel_at = [](Range cols, size_t col) { return run_from(col, kPanelCols, cols.end); };
    for (size_t block = some_.begin; block < some_.end; ++block) {
      for (size_t col = task.cols.begin; col < task.cols.end; col += kPanelCols) {
        const AnyMatrix upcoming =
            col + kPanelCols < task.cols.end ? source_of(block, panel_at(task.cols, col + kPanelCols))
            : block + 1 < some_.end          ? source_of(block + 1, panel_at(task.cols, task.cols.begin))
                                             : source_of(some_.begin, panel_at(task.next_cols, task.next_cols.begin));
        Scratch own = scratch;
        own.sums += (col - task.cols.begin) * task.rows.size();
        add_block(block, task.rows, panel_at(task.cols, col), upcoming, own);
      }
    }
  }

  void add_block(size_t block, Range rows, Range cols, AnyMatrix upcoming, Scratch scratch) const {
    const AnyOutput c = c_.slice_rows(rows).slice_cols(cols);
    const bool apart = c.dtype != Dtype::kF32 || engine_ == Engine::kAmx;
    const AnyOutput sums = apart ? Matrix{scratch.sums, c.rows, c.cols, kPanelCols} : c;
    PanelProduct product{
        .engine = engine_,
        .left = left_words(rows, block),
        .panel = {},
        .c = block + 1 == some_.end ? c : sums,
        .epilogue = block == some_.begin ? epilogue_.slice(rows, cols) : Epilogue{sums, {}, epilogue_.scale},
        .prefetch = true,
        .upcoming = upcoming};
    if (const Range depth = blocks_.elements(block); widens_in_registers(depth)) {
      multiply_codes(product.left.data, b_.packed->codes(cols.begin, depth), scratch.panel);
      return finish_panel({scratch.panel, 1, kPanelCols}, product.epilogue, product.c);
    }
    right_words(block, cols, scratch, product);
    if constexpr (!kArm) {
      if (engine_ == Engine::kOneDnn && product.panel.rows > 0 && c_.rows > kFewRows) {
        return onednn_multiply_panel(product);
      }
    }
    multiply_panel(product);
  }

  Engine engine_;
  Precision precision_;
  const Blocks& blocks_;
  Range some_;
  Factor a_;
  const RightFactor& b_;
  AnyOutput c_;
  Epilogue epilogue_;
  float* left_ = nullptr;
};

/// A product, and the memory that it works in.
struct Multiplication : WholeProduct {
  Multiplication(Engine engine, const WholeProduct& product)
      : WholeProduct(product), engine(engine), blocks(engine, a.cols()) {}

  /// Whether the left factor's rows are whole words already.
  bool in_place() const {
    const AnyMatrix& left = a.stored;
    return !a.transposed && left.dtype == dtype_of(precision_of(engine)) && engine != Engine::kOneDnn &&
           engine != Engine::kAmx && left.cols % blocks.per_word == 0 && left.stride % blocks.per_word == 0 &&
           reinterpret_cast<std::uintptr_t>(left.data) % sizeof(float) == 0;
  }
  size_t left_size() const { return in_place() ? 0 : left_floats(blocks, c.rows); }
  size_t thread_size() const {
    return Scratch::floats(blocks, engine == Engine::kFloats && c.dtype == Dtype::kF32 ? 0 : c.rows);
  }

  /// `scratch` has a row for each thread.
  void run(const Threads& threads, float* left, Matrix scratch) const {
    const size_t slab_blocks =
        engine == Engine::kFloats && in_place() ? blocks.count : kSlabBlocks * kMostBlockWords / blocks.most_words;
    for_slabs(*this, blocks.count, slab_blocks, [&](const WholeProduct& slab, Range some) {
      Slab(engine, blocks, some, slab).run(threads, in_place() ? nullptr : left, scratch);
    });
  }

  Engine engine;
  Blocks blocks;
};

/// Calls `body` with the multiplication that `engine` makes of `product`.
template <typename Body>
void with_multiplication(Engine engine, const WholeProduct& product, const Body& body) {
  const auto& [a, b, c, epilogue] = product;
  if (a.rows() != c.rows || a.cols() != b.plain.rows() || b.plain.cols() != c.cols) {
    throw Error("multiply: [{}, {}] and [{}, {}] do not make [{}, {}]", a.rows(), a.cols(), b.plain.rows(),
                b.plain.cols(), c.rows, c.cols);
  }
  if (c.rows == 0 || c.cols == 0) return;
  if (precision_of(engine) != Precision::kInt8) return body(Multiplication(engine, product));
  a.cols() > 0 ? body(Int8Multiplication(engine, product)) : body(Multiplication(Engine::kFloats, product));
}

size_t left_bytes(Engine engine, size_t rows, size_t depth) {
  const Precision precision = precision_of(engine);
  return float_bytes(1, precision == Precision::kInt8 ? Int8Multiplication::left_size(engine, rows, depth)
                                                      : left_floats(Blocks(engine, depth), rows));
}

}  // namespace

void multiply(const Workspace& workspace, Engine engine, Factor a, const RightFactor& b, AnyOutput c,
              const Epilogue& epilogue) {
  with_multiplication(engine, {a, b, c, epilogue}, [&](const auto& product) {
    Tensor left = workspace.floats(1, product.left_size());
    Tensor scratch = workspace.floats(workspace.threads.count(), product.thread_size());
    product.run(workspace.threads, left.floats().data(), scratch.matrix());
  });
}

void multiply_each(const Workspace& workspace, Engine engine, std::span<const WholeProduct> products) {
  if (!shares_by_product(products.size(), workspace.threads.count())) {
    for (const auto& [a, b, c, epilogue] : products) multiply(workspace, engine, a, b, c, epilogue);
    return;
  }
  size_t left_size = 0;
  size_t thread_size = 0;
  for (const WholeProduct& one : products) {
    with_multiplication(engine, one, [&](const auto& product) {
      left_size = std::max(left_size, product.left_size());
      thread_size = std::max(thread_size, product.thread_size());
    });
  }
  Tensor scratch = workspace.floats(workspace.threads.count(), left_size + thread_size);
  workspace.threads.for_each(products.size(), [&](size_t index, size_t thread) {
    float* own = scratch.matrix().row(thread);
    with_multiplication(engine, products[index], [&](const auto& product) {
      product.run(Threads(), own, {own + left_size, 1, thread_size});
    });
  });
}

size_t each_scratch_bytes(Engine engine, size_t products, size_t rows, size_t depth, size_t threads) {
  const size_t lefts = shares_by_product(products, threads) ? threads : 1;
  return product_scratch_bytes(engine, rows, depth, threads) + lefts * left_bytes(engine, rows, depth);
}

void add_outer_products(const Workspace& workspace, Engine engine, AnyMatrix a, AnyMatrix b, Matrix gradient) {
  if (engine == Engine::kFloats) return matmul(workspace, Product::kAtB, a.floats(), b, gradient, {.accumulate = true});
  RightFactor right = as_is(b);
  // The gradient's rows make many tasks, each of which would round all of b again.
  BandedWeight bands;
  if (precision_of(engine) == Precision::kInt8) {
    bands = BandedWeight(b.rows, b.cols, workspace.pool);
    bands.fill(workspace.threads, right.plain);
    right.int8.bands = &bands;
  }
  multiply(workspace, engine, transposed(a), right, gradient, {.residual = gradient});
}

size_t product_scratch_bytes(Engine engine, size_t rows, size_t depth, size_t threads) {
  const Precision precision = precision_of(engine);
  if (precision == Precision::kInt8) {
    return float_bytes(threads, Int8Multiplication::thread_size(rows)) + left_bytes(engine, rows, depth);
  }
  // A shallower product may have fewer blocks, and so deeper ones.
  Blocks blocks(engine, depth);
  if (blocks.count > 1) blocks.words = blocks.most_words;
  if (precision == Precision::kF32) return float_bytes(threads, Scratch::floats(blocks, 0));
  return float_bytes(threads, Scratch::floats(blocks, rows)) + left_bytes(engine, rows, depth);
}

size_t outer_products_scratch_bytes(Engine engine, size_t tokens, size_t rows, size_t cols, size_t threads) {
  if (engine == Engine::kFloats) return 0;
  return product_scratch_bytes(engine, rows, tokens, threads) +
         (precision_of(engine) == Precision::kInt8 ? BandedWeight::bytes_for(tokens, cols) : 0);
}

}  // namespace stagecoach
