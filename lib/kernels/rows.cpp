#include "kernels/rows.h"

#include "kernels/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stagecoach::HWY_NAMESPACE {

/// y = a + b, where a null array counts as 0.
void add_row(const float* a, const float* b, float* y, size_t count) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Add(a ? v.load(a) : splat(0), b ? v.load(b) : splat(0)), y); });
}

void copy_rows(ConstMatrix x, AnyOutput y) {
  with_element(y.dtype, [&]<typename Element>() HWY_ATTR {
    for (size_t row = 0; row < y.rows; ++row) {
      const float* in = x.row(row);
      auto* out = reinterpret_cast<Element*>(y.row(row));
      for_vectors(y.cols, [&](auto v) HWY_ATTR { v.store(v.load(in), out); });
    }
  });
}

void multiply_row(const float* x, float factor, float* y, size_t count) {
  for_vectors(count, [&](auto v) HWY_ATTR { v.store(hn::Mul(v.load(x), splat(factor)), y); });
}

void add_columns(AnyMatrix x, float* sums) {
  with_element(x.dtype, [&]<typename Element>() HWY_ATTR {
    for (size_t row = 0; row < x.rows; ++row) {
      const auto* in = reinterpret_cast<const Element*>(x.row(row));
      for_vectors(x.cols, [&](auto v) HWY_ATTR { v.store(hn::Add(v.load(sums), v.load(in)), sums); });
    }
  });
}

void add_combination(const float* factors, ConstMatrix b, float scale, float* y) {
  for_vectors(b.cols, [&](auto v) HWY_ATTR {
    Vec sum = splat(0);
    for (size_t row = 0; row < b.rows; ++row) sum = hn::Add(sum, hn::Mul(splat(factors[row]), v.load(b.row(row))));
    v.store(hn::Add(v.load(y), hn::Mul(sum, splat(scale))), y);
  });
}

void drop_row(std::uint64_t seed, float rate, const float* x, const float* residual, float* y, size_t count) {
  for_vectors(count, [&](auto v) HWY_ATTR {
    v.store(hn::MulAdd(v.load(x), dropout_factors(seed, v.at, rate), residual ? v.load(residual) : splat(0)), y);
  });
}

}  // namespace stagecoach::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagecoach {
namespace {

constexpr size_t kRowGrain = 4;
constexpr size_t kCacheLineFloats = 16;

const float* row_or_null(ConstMatrix x, size_t row) { return x.empty() ? nullptr : x.row(row); }

}  // namespace

HWY_EXPORT(add_row);
HWY_EXPORT(copy_rows);
HWY_EXPORT(multiply_row);
HWY_EXPORT(add_columns);
HWY_EXPORT(add_combination);
HWY_EXPORT(drop_row);

void add_bias(const Threads& threads, ConstMatrix x, std::span<const float> bias, Matrix y) {
  threads.for_ranges(y.rows, kRowGrain, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      HWY_DYNAMIC_DISPATCH(add_row)(row_or_null(x, row), bias.data(), y.row(row), y.cols);
    }
  });
}

void copy_to(const Threads& threads, ConstMatrix x, AnyOutput y) {
  threads.for_ranges(y.rows, kRowGrain, [&](Range rows) {
    HWY_DYNAMIC_DISPATCH(copy_rows)(x.slice_rows(rows), y.slice_rows(rows));
  });
}

void scale_to(const Threads& threads, ConstMatrix x, float factor, Matrix y) {
  threads.for_ranges(y.rows, kRowGrain, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      HWY_DYNAMIC_DISPATCH(multiply_row)(x.row(row), factor, y.row(row), y.cols);
    }
  });
}

void add_to(const Threads& threads, ConstMatrix x, Matrix y) {
  threads.for_ranges(y.cols, kCacheLineFloats, [&](Range cols) {
    for (size_t row = 0; row < y.rows; ++row) {
      float* sums = y.row(row) + cols.begin;
      HWY_DYNAMIC_DISPATCH(add_row)(sums, x.row(row) + cols.begin, sums, cols.size());
    }
  });
}

void add_column_sums(const Threads& threads, AnyMatrix x, std::span<float> sums) {
  threads.for_ranges(x.cols, 2 * kCacheLineFloats, [&](Range cols) {
    HWY_DYNAMIC_DISPATCH(add_columns)(x.slice_cols(cols), &sums[cols.begin]);
  });
}

void add_portable_product(const Threads& threads, ConstMatrix a, ConstMatrix b, float scale, Matrix y) {
  threads.for_ranges(y.rows, kRowGrain, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      HWY_DYNAMIC_DISPATCH(add_combination)(a.row(row), b, scale, y.row(row));
    }
  });
}

void apply_dropout(const Threads& threads, Dropout dropout, Sequences sequences, ConstMatrix x, ConstMatrix residual,
                   Matrix y) {
  threads.for_ranges(y.rows, kRowGrain, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const auto [sequence, position] = sequences.place(row);
      const std::uint64_t seed = dropout.key.with(sequence).bits(position);
      HWY_DYNAMIC_DISPATCH(drop_row)(seed, dropout.rate, x.row(row), row_or_null(residual, row), y.row(row), y.cols);
    }
  });
}

void gather_rows(const Threads& threads, AnyMatrix table, std::span<const Token> indices, Matrix y) {
  threads.for_ranges(indices.size(), kRowGrain, [&](Range rows) {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const auto index = static_cast<size_t>(indices[row]);
      widen(table.slice_rows({index, index + 1}), y.slice_rows({row, row + 1}));
    }
  });
}

void scatter_add_rows(const Threads& threads, ConstMatrix x, std::span<const Token> indices, Matrix table) {
  threads.for_ranges(x.cols, kCacheLineFloats, [&](Range cols) {
    for (size_t row = 0; row < indices.size(); ++row) {
      float* sums = table.row(static_cast<size_t>(indices[row])) + cols.begin;
      HWY_DYNAMIC_DISPATCH(add_row)(sums, x.row(row) + cols.begin, sums, cols.size());
    }
  });
}

void fill_zero(const Threads& threads, std::span<std::byte> bytes) {
  threads.for_ranges(bytes.size(), 16 * kKiB,
                     [&](Range part) { std::fill_n(&bytes[part.begin], part.size(), std::byte{}); });
}

}  // namespace stagecoach
#endif
