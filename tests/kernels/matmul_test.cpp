#include "kernels/matmul.h"

#include <bit>

#include "base/error.h"
#include "kernels/convert.h"
#include "kernels/reference.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

void check_matmul(Product product, Dtype dtype, size_t rows, size_t depth, size_t cols) {
  INFO("product ", static_cast<int>(product), " of ", to_string(dtype), ": ", rows, " x ", depth, " x ", cols);
  const Tensor a = product == Product::kAtB ? random_tensor(depth, rows, 1) : random_tensor(rows, depth, 1);
  const Tensor b =
      narrowed(product == Product::kABt ? random_tensor(cols, depth, 2) : random_tensor(depth, cols, 2), dtype);
  const Tensor start = random_tensor(rows, cols, 3);
  const Doubles plain =
      slow_product(Doubles(a), product == Product::kAtB, Doubles(widened(b)), product == Product::kABt);
  Doubles added(start);
  for (size_t index = 0; index < added.values.size(); ++index) added.values[index] += 0.5 * plain.values[index];

  for (const size_t threads : {1U, 2U, 3U}) {
    CAPTURE(threads);
    BufferPool pool;
    const Workspace workspace{Threads(threads), &pool};
    Tensor c = unwritten(rows, cols);
    matmul(workspace, product, a.matrix(), b.any_matrix(), c.matrix());
    CHECK(error_of(c, plain) < kRounding);
    c = start;
    matmul(workspace, product, a.matrix(), b.any_matrix(), c.matrix(), {.accumulate = true, .scale = 0.5});
    CHECK(error_of(c, added) < kRounding);
    CHECK(pool.peak_bytes_in_use() <= matmul_scratch_bytes(dtype, threads));
  }
}

TEST_CASE("products match the triple loop") {
  for (const Product product : {Product::kAB, Product::kABt, Product::kAtB}) {
    for (const Dtype dtype : {Dtype::kF32, Dtype::kBf16, Dtype::kF16}) {
      check_matmul(product, dtype, 1, 1, 1);
      check_matmul(product, dtype, 1, 37, 19);
      check_matmul(product, dtype, 13, 5, 1);
      check_matmul(product, dtype, 61, 53, 71);
    }
    // Taller than one call takes, then with 16-bit blocks.
    check_matmul(product, Dtype::kF32, 2049, 11, 9);
    check_matmul(product, Dtype::kBf16, 2, 645, 651);
  }
}

TEST_CASE("a product of column slices touches only its own columns") {
  const Tensor a = random_tensor(5, 9, 1);
  const Tensor b = random_tensor(9, 8, 2);
  Doubles expected(random_tensor(5, 8, 3));
  Tensor c = random_tensor(5, 8, 3);
  for (size_t i = 0; i < 5; ++i) {
    for (size_t j = 3; j < 7; ++j) {
      expected[i][j] = 0;
      for (size_t k = 2; k < 6; ++k) expected[i][j] += double{a.matrix().row(i)[k]} * b.matrix().row(k)[j];
    }
  }
  matmul(Workspace(), Product::kAB, a.matrix().slice_cols({2, 6}), b.matrix().slice_rows({2, 6}).slice_cols({3, 7}),
         c.matrix().slice_cols({3, 7}));
  CHECK(error_of(c, expected) < kRounding);
}

TEST_CASE("a product of the wrong shapes names them") {
  Tensor a = random_tensor(2, 3, 1);
  CHECK(contains(message_of<Error>([&] { matmul(Workspace(), Product::kAB, a.matrix(), a.matrix(), a.matrix()); }),
                 "[2, 3] and [2, 3]"));
}

/// By the format's definition. Bits with the highest exponent are read as if it were an ordinary one.
double value_of(Dtype dtype, size_t bits) {
  const int fraction_bits = dtype == Dtype::kBf16 ? 7 : 10;
  const int bias = dtype == Dtype::kBf16 ? 127 : 15;
  const auto exponent = static_cast<int>(bits >> fraction_bits);
  const size_t one = size_t{1} << fraction_bits;
  return std::ldexp(static_cast<double>(bits % one + (exponent > 0 ? one : 0)),
                    std::max(exponent, 1) - bias - fraction_bits);
}

size_t infinity_bits(Dtype dtype) { return dtype == Dtype::kBf16 ? 0x7f80 : 0x7c00; }

size_t narrowed_bits(Dtype dtype, float value) {
  std::uint16_t bits = 0;
  narrow({&value, 1}, dtype, std::as_writable_bytes(std::span(&bits, 1)));
  return bits;
}

TEST_CASE("every finite 16-bit number widens exactly") {
  for (const Dtype dtype : {Dtype::kBf16, Dtype::kF16}) {
    // One short, so that the last vector is not whole.
    const size_t count = 2 * infinity_bits(dtype) - 1;
    Tensor stored({1, count, dtype});
    Tensor expected({1, count});
    for (size_t index = 0; index < count; ++index) {
      const auto bits = static_cast<std::uint16_t>(index / 2 | index % 2 << 15);
      std::memcpy(&stored.bytes()[2 * index], &bits, 2);
      expected.floats()[index] = static_cast<float>(value_of(dtype, index / 2)) * (index % 2 == 0 ? 1.0F : -1.0F);
    }
    for_each_instruction_set([&] {
      INFO(to_string(dtype), " with ", simd_name());
      CHECK(same_bits(widened(stored), expected));
    });
  }
}

TEST_CASE("infinities and NaNs keep their meaning in 16 bits") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Tensor special({1, 3});
  std::ranges::copy(std::vector{kInfinity, -kInfinity, std::bit_cast<float>(0x7f800001)}, special.floats().begin());
  for (const Dtype dtype : {Dtype::kBf16, Dtype::kF16}) {
    for_each_instruction_set([&] {
      INFO(to_string(dtype), " with ", simd_name());
      const Tensor back = widened(narrowed(special, dtype));
      CHECK(back.floats()[0] == kInfinity);
      CHECK(back.floats()[1] == -kInfinity);
      CHECK(std::isnan(back.floats()[2]));
    });
  }
}

TEST_CASE("narrowing rounds to the nearest, and ties to even, between every two neighbours") {
  for (const Dtype dtype : {Dtype::kBf16, Dtype::kF16}) {
    size_t wrong = 0;
    for (size_t low = 0; low < infinity_bits(dtype); ++low) {
      const auto middle = static_cast<float>((value_of(dtype, low) + value_of(dtype, low + 1)) / 2);
      const bool right = narrowed_bits(dtype, static_cast<float>(value_of(dtype, low))) == low &&
                         narrowed_bits(dtype, std::nextafter(middle, 0.0F)) == low &&
                         narrowed_bits(dtype, middle) == low + low % 2 &&
                         narrowed_bits(dtype, -std::nextafter(middle, HUGE_VALF)) == ((low + 1) | 0x8000);
      wrong += right ? 0 : 1;
    }
    CAPTURE(to_string(dtype));
    CHECK(wrong == 0);
  }
}

}  // namespace
}  // namespace stagecoach::test
