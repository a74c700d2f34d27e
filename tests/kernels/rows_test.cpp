#include "kernels/rows.h"

#include "kernels/convert.h"
#include "kernels/reference.h"
#include "kernels/rope.h"

namespace stagecoach::test {
namespace {

constexpr size_t kRows = 13;
constexpr size_t kCols = 53;

Doubles matrix_of(size_t rows, size_t cols, FunctionRef<double(size_t, size_t)> element) {
  Doubles matrix(rows, cols);
  for (size_t index = 0; index < rows * cols; ++index) matrix.values[index] = element(index / cols, index % cols);
  return matrix;
}

TEST_CASE("sums of rows match the obvious loops") {
  const Tensor x = random_tensor(kRows, kCols, 1);
  const Tensor other = random_tensor(kRows, kCols, 2);
  const Tensor bias = random_tensor(1, kCols, 3);
  const Doubles a(x);
  const Doubles b(other);
  const Doubles c(bias);
  Doubles column_sums = c;
  for (size_t index = 0; index < a.values.size(); ++index) column_sums[0][index % kCols] += a.values[index];

  for_each_workspace([&](const Workspace& workspace) {
    const Threads& threads = workspace.threads;
    Tensor y = unwritten(kRows, kCols);
    add_bias(threads, {}, bias.floats(), y.matrix());
    CHECK(error_of(y, matrix_of(kRows, kCols, [&](size_t, size_t j) { return c[0][j]; })) == 0);
    add_bias(threads, x.matrix(), bias.floats(), y.matrix());
    CHECK(error_of(y, matrix_of(kRows, kCols, [&](size_t i, size_t j) { return a[i][j] + c[0][j]; })) < kRounding);
    add_bias(threads, x.matrix(), {}, y.matrix());
    CHECK(same_bits(y, x));
    for (const Dtype dtype : {Dtype::kF32, Dtype::kBf16}) {
      Tensor copy = narrowed(other, dtype);
      copy_to(threads, x.matrix(), copy.any_output());
      CHECK(same_bits(copy, narrowed(x, dtype)));
    }
    add_to(threads, other.matrix(), y.matrix());
    CHECK(error_of(y, matrix_of(kRows, kCols, [&](size_t i, size_t j) { return a[i][j] + b[i][j]; })) < kRounding);
    Tensor sums = bias;
    add_column_sums(threads, x.matrix(), sums.floats());
    CHECK(error_of(sums, column_sums) < kRounding);

    Tensor large = unwritten(1, 20'001);
    fill_zero(threads, large.bytes());
    CHECK(error_of(large, Doubles(1, large.cols())) == 0);
  });
}

TEST_CASE("rows are gathered from any dtype, and scattered with repeats") {
  const std::vector<Token> indices{4, 0, 4, 12, 7, 4, 0, 1, 12};
  const auto index_at = [&](size_t row) { return static_cast<size_t>(indices[row]); };
  const Tensor x = random_tensor(indices.size(), kCols, 1);
  for (const Dtype dtype : {Dtype::kF32, Dtype::kBf16, Dtype::kF16}) {
    Tensor table = random_tensor(kRows, kCols, 2);
    Tensor stored({kRows, kCols, dtype});
    narrow(table.floats(), dtype, stored.bytes());
    widen(stored.any_matrix(), table.matrix());
    const Doubles gathered =
        matrix_of(indices.size(), kCols, [&](size_t i, size_t j) { return table.matrix().row(index_at(i))[j]; });
    Doubles scattered(table);
    for (size_t at = 0; at < x.floats().size(); ++at) scattered[index_at(at / kCols)][at % kCols] += x.floats()[at];

    for_each_workspace([&](const Workspace& workspace) {
      Tensor y = unwritten(indices.size(), kCols);
      gather_rows(workspace.threads, stored.any_matrix(), indices, y.matrix());
      CHECK(error_of(y, gathered) == 0);
      Tensor sums = table;
      scatter_add_rows(workspace.threads, x.matrix(), indices, sums.matrix());
      CHECK(error_of(sums, scattered) < kRounding);
    });
  }
}

TEST_CASE("RoPE turns each pair by its position in its own sequence, and back") {
  constexpr size_t kHalf = 19;
  const std::vector<size_t> offsets{5, 9, 10, 5 + kRows};
  const std::vector<Sequences::Part> parts{{2, 6}, {2, 3}, {2, kRows - 3}};
  const Sequences sequences{offsets, 1, parts};
  std::vector<float> frequencies;
  for (size_t index = 0; index < kHalf; ++index) frequencies.push_back(1.0F / static_cast<float>(index + 1));
  const Tensor table = rope_table(frequencies, kRows);
  const Tensor x = random_tensor(kRows, 3 * (2 * kHalf), 1);
  const Doubles in(x);
  const Doubles expected = matrix_of(kRows, x.cols(), [&](size_t row, size_t col) {
    const double angle = static_cast<double>(sequences.place(row).position) * frequencies[col % kHalf];
    const double partner = col / kHalf % 2 == 0 ? -in[row][col + kHalf] : in[row][col - kHalf];
    return in[row][col] * std::cos(angle) + partner * std::sin(angle);
  });
  for_each_workspace([&](const Workspace& workspace) {
    Tensor y = x;
    apply_rope(workspace.threads, {table.matrix()}, sequences, Rotation::kForward, y.matrix());
    CHECK(error_of(y, expected) < kRounding);
    apply_rope(workspace.threads, {table.matrix()}, sequences, Rotation::kBack, y.matrix());
    CHECK(error_of(y, in) < kRounding);
  });
}

Tensor mask_of(const Threads& threads, Dropout dropout, Sequences sequences, size_t cols) {
  Tensor mask({sequences.tokens(), cols});
  std::ranges::fill(mask.floats(), 1.0F);
  apply_dropout(threads, dropout, sequences, mask.matrix(), {}, mask.matrix());
  return mask;
}

TEST_CASE("a dropout mask depends on the sequence, not on threads, instructions or the microbatch") {
  const std::vector<size_t> offsets{0, 6, kRows};
  const Dropout dropout{0.2F, RandomKey(1)};
  const Tensor mask = mask_of(Threads(), dropout, {offsets}, kCols);
  CHECK(std::ranges::all_of(mask.floats(), [](float factor) { return factor == 0 || factor == 1.25F; }));
  const Tensor second = mask_of(Threads(), dropout, {std::span(offsets).subspan(1), 1}, kCols);
  CHECK(std::ranges::equal(second.floats(), mask.floats().subspan(6 * kCols)));

  const Tensor x = random_tensor(kRows, kCols, 1);
  const Tensor residual = random_tensor(kRows, kCols, 2);
  const Doubles expected = matrix_of(kRows, kCols, [&](size_t i, size_t j) {
    return residual.matrix().row(i)[j] + double{x.matrix().row(i)[j]} * mask.matrix().row(i)[j];
  });
  for_each_workspace([&](const Workspace& workspace) {
    Tensor y = unwritten(kRows, kCols);
    apply_dropout(workspace.threads, dropout, {offsets}, x.matrix(), residual.matrix(), y.matrix());
    CHECK(error_of(y, expected) < kRounding);
  });
}

TEST_CASE("dropout has its rate, independently of neighbours, sequences and keys") {
  constexpr size_t kLength = 64;
  constexpr size_t kWidth = 1000;
  constexpr size_t kCount = kLength * kWidth;
  const std::vector<size_t> offsets{0, kLength, 2 * kLength};
  for (const float rate : {0.1F, 0.5F, 0.9F}) {
    const Dropout dropout{rate, RandomKey(3)};
    const Tensor mask = mask_of(Threads(), dropout, {offsets}, kWidth);
    const Tensor other_key = mask_of(Threads(), dropout.with(1), {offsets}, kWidth);
    const float* own = mask.floats().data();
    const auto check_both_dropped = [&](const float* other, double chance) {
      double both = 0;
      for (size_t index = 0; index < kCount; ++index) both += own[index] == 0 && other[index] == 0 ? 1 : 0;
      // Five deviations, since neighbouring pairs overlap.
      CHECK(std::abs(both / kCount - chance) < 5 * std::sqrt(chance * (1 - chance) / kCount));
    };
    CAPTURE(rate);
    check_both_dropped(own, rate);
    check_both_dropped(other_key.floats().data(), rate * rate);
    for (const size_t distance : {size_t{1}, size_t{2}, size_t{16}, kWidth, kWidth + 1, kCount}) {
      CAPTURE(distance);
      check_both_dropped(own + distance, rate * rate);
    }
  }
}

}  // namespace
}  // namespace stagecoach::test
