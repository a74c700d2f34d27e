#include "kernels/product.h"

#include <random>

#include "base/error.h"
#include "kernels/reference.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

struct ProductCase {
  size_t rows = 0;
  size_t depth = 0;
  size_t cols = 0;
  bool a_transposed = false;
  bool b_transposed = false;
  Dtype b_dtype = Dtype::kF32;
  Dtype c_dtype = Dtype::kF32;
  bool epilogue = false;
};

Tensor factor_of(size_t rows, size_t cols, bool transposed, Dtype dtype, std::uint64_t seed) {
  return narrowed(random_tensor(transposed ? cols : rows, transposed ? rows : cols, seed), dtype);
}

Doubles exact_product(const ProductCase& product, Precision precision, const Tensor& a, const Tensor& b) {
  const auto as_seen = [&](const Tensor& stored) {
    return Doubles(widened(narrowed(widened(stored), dtype_of(precision))));
  };
  return slow_product(as_seen(a), product.a_transposed, as_seen(b), product.b_transposed);
}

/// Against sums in double of the rounded factors; then for the same bits however it is threaded and packed.
void check_product(const ProductCase& product, Engine engine) {
  const auto [rows, depth, cols, a_transposed, b_transposed, b_dtype, c_dtype, with_epilogue] = product;
  INFO(to_string(engine), " with ", simd_name(), ": ", product.rows, " x ", product.depth, " x ", product.cols);
  const Precision precision = precision_of(engine);
  const Tensor a = factor_of(rows, depth, a_transposed, Dtype::kF32, 1);
  const Tensor b = factor_of(depth, cols, b_transposed, b_dtype, 2);
  const Tensor residual = narrowed(random_tensor(rows, cols, 3), c_dtype);
  const Tensor bias = random_tensor(1, cols, 4);
  const Epilogue epilogue = with_epilogue ? Epilogue{residual.any_matrix(), bias.floats(), 0.5F} : Epilogue{};
  Doubles expected = exact_product(product, precision, a, b);
  const Doubles added(widened(residual));
  for (size_t index = 0; index < expected.values.size() && with_epilogue; ++index) {
    expected.values[index] = 0.5 * expected.values[index] + added.values[index] + bias.floats()[index % cols];
  }

  const auto result = [&](const RightFactor& right, size_t threads) {
    BufferPool pool;
    Tensor c = narrowed(unwritten(product.rows, product.cols), product.c_dtype);
    multiply({Threads(threads), &pool}, engine, {a.any_matrix(), product.a_transposed}, right, c.any_output(),
             epilogue);
    if (precision == Precision::kBf16 || (!product.a_transposed && product.c_dtype == Dtype::kF32)) {
      CHECK(pool.peak_bytes_in_use() <= product_scratch_bytes(engine, product.rows, product.depth, threads));
    }
    return c;
  };
  const Factor plain{b.any_matrix(), b_transposed};
  const Tensor first = result(plain, 1);
  CHECK(error_of(widened(first), expected) < (c_dtype == Dtype::kF32 ? kRounding : 0x1p-8));
  CHECK(same_bits(result(plain, 7), first));

  if (precision == Precision::kBf16) {
    // A left factor that is rounded already is read where it lies, if its rows are whole words.
    const Tensor rounded = narrowed(a, Dtype::kBf16);
    Tensor c = narrowed(unwritten(rows, cols), c_dtype);
    multiply({Threads(2), nullptr}, engine, {rounded.any_matrix(), a_transposed}, plain, c.any_output(), epilogue);
    CHECK(same_bits(c, first));
  }

  // A weight that is held only as panels, for this product and for its transpose.
  const Factor absent{{nullptr, b_dtype, b.rows(), b.cols(), b.cols()}, b_transposed};
  const Precision holding = b_dtype == Dtype::kBf16 ? Precision::kBf16 : Precision::kF32;
  PackedWeight forwards(depth, cols, holding, nullptr);
  forwards.fill(Threads(2), plain);
  CHECK(same_bits(result({absent, forwards}, 2), first));
  PackedWeight backwards(cols, depth, holding, nullptr);
  backwards.fill(Threads(), plain.flipped());
  CHECK(same_bits(result(RightFactor(absent.flipped(), backwards).flipped(), 3), first));
}

TEST_CASE("every engine's products match the triple loop, with the same bits on any threads, packed or not") {
  std::mt19937_64 random(1);
  const auto pick = [&](std::initializer_list<size_t> sizes) { return sizes.begin()[random() % sizes.size()]; };
  for_each_instruction_set([&] {
    for_each_engine([&](Engine engine) {
      // It has whole squares of pairs to transpose.
      check_product({13, 131, 130, false, false, Dtype::kBf16, Dtype::kF32, false}, engine);
      for (size_t round = 0; round < 24; ++round) {
        check_product(
            {pick({1, 2, 5, 8, 13, 35}), pick({1, 2, 17, 64, 131}), pick({1, 15, 33, 64, 71, 130}), random() % 3 == 0,
             random() % 2 == 0, std::array{Dtype::kF32, Dtype::kBf16, Dtype::kF16}[random() % 3],
             random() % 3 == 0 ? Dtype::kBf16 : Dtype::kF32, random() % 2 == 0},
            engine);
      }
    });
  });
}

TEST_CASE("products of several blocks, tasks and slabs") {
  for_each_engine([](Engine engine) {
    check_product({14, 803, 67, false, true, Dtype::kBf16, Dtype::kBf16, true}, engine);
    check_product({3, 1600, 65, false, true, Dtype::kBf16, Dtype::kF32, true}, engine);
    check_product({13, 6301, 5, true, false, Dtype::kF32, Dtype::kF32, true}, engine);
    check_product({2190, 35, 9, true, false, Dtype::kF32, Dtype::kF32, true}, engine);
    check_product({530, 40, 66, false, false, Dtype::kF32, Dtype::kBf16, false}, engine);
  });
}

TEST_CASE("a product of no depth is its epilogue") {
  const Tensor residual = random_tensor(20, 70, 1);
  for_each_engine([&](Engine engine) {
    Tensor c = unwritten(20, 70);
    multiply(Workspace(), engine, as_is(residual.matrix().slice_cols({})), as_is(residual.matrix().slice_rows({})),
             c.matrix(), {residual.matrix()});
    CHECK(same_bits(c, residual));
  });
}

TEST_CASE("a weight's gradient has the same bits on more threads than OpenBLAS has buffers") {
  const Tensor a = random_tensor(9, 4700, 1);
  const Tensor b = random_tensor(9, 4000, 2);
  for (const Precision precision : {Precision::kF32, Precision::kBf16, Precision::kInt8}) {
    const auto gradient = [&](size_t threads) {
      Tensor sums({a.cols(), b.cols()});
      std::memset(sums.bytes().data(), 0, sums.memory_bytes());
      add_outer_products({Threads(threads)}, engine_for(precision), a.matrix(), b.matrix(), sums.matrix());
      return sums;
    };
    CHECK(same_bits(gradient(192), gradient(1)));
  }
}

TEST_CASE("rounding to bfloat16 keeps a NaN, whatever its bits") {
  for_each_instruction_set([] {
    for_each_engine([](Engine engine) {
      for (const bool flip : {false, true}) {
        Tensor c = random_tensor(17, 17, 1);
        const Tensor other = c;
        multiply(Workspace(), engine, {unwritten(17, 17).matrix(), flip}, as_is(other.matrix()), c.matrix());
        CHECK(std::ranges::all_of(c.floats(), [](float value) { return std::isnan(value); }));
      }
    });
  });
}

TEST_CASE("a packed weight gives its numbers back") {
  for (const Precision holding : {Precision::kF32, Precision::kBf16}) {
    const Tensor stored = narrowed(random_tensor(70, 67, 1), dtype_of(holding));
    for (const bool flip : {false, true}) {
      const Factor weight{stored.any_matrix(), flip};
      PackedWeight packed(weight.rows(), weight.cols(), holding, nullptr);
      packed.fill(Threads(3), weight);
      Tensor back(stored.shape());
      packed.read({0, weight.rows()}, {0, weight.cols()}, flip, back.any_output());
      CHECK(same_bits(back, stored));
    }
  }
}

TEST_CASE("factors of the wrong shapes are named") {
  Tensor a = random_tensor(2, 3, 1);
  CHECK(contains(message_of<Error>(
                     [&] { multiply(Workspace(), Engine::kFloats, as_is(a.matrix()), as_is(a.matrix()), a.matrix()); }),
                 "[2, 3] and [2, 3]"));
}

}  // namespace
}  // namespace stagecoach::test
