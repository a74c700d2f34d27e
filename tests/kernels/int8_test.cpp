#include <bit>
#include <random>

#include "kernels/product.h"
#include "kernels/reference.h"

namespace stagecoach::test {
namespace {

/// One line of a factor as band.h describes it, by Hadamard's matrix itself.
struct ObviousCodes {
  explicit ObviousCodes(std::vector<double> line) {
    line.resize(round_up(line.size(), kRunDepth));
    for (size_t start = 0; start < line.size(); start += kBandDepth) {
      std::vector<float> rotated;
      float largest = 0;
      for (size_t at = start; at < std::min(start + kBandDepth, line.size()); ++at) {
        double sum = 0;
        for (size_t other = 0; other < kRunDepth; ++other) {
          const int flips = std::popcount(at % kRunDepth & other) + std::popcount(other / 8 & other);
          sum += (flips % 2 == 0 ? 1 : -1) * line[at - at % kRunDepth + other];
        }
        largest = std::max(largest, std::abs(rotated.emplace_back(static_cast<float>(sum))));
      }
      for (const float value : rotated) codes.push_back(largest == 0 ? 0 : std::lrint(value * (127 / largest)));
      scales.push_back(largest * (1.0F / (127 * 8)));
    }
  }

  std::vector<long> codes;
  std::vector<float> scales;
};

float obvious_dot(const ObviousCodes& left, const ObviousCodes& right) {
  float total = 0;
  for (size_t band = 0; band < left.scales.size(); ++band) {
    long sum = 0;
    const Range places = band_elements(band, left.codes.size());
    for (size_t at = places.begin; at < places.end; ++at) sum += left.codes[at] * right.codes[at];
    total += static_cast<float>(sum) * right.scales[band] * left.scales[band];
  }
  return total;
}

Tensor transpose_of(const Tensor& tensor) {
  Tensor flipped({tensor.cols(), tensor.rows()});
  transpose_words(tensor.matrix(), flipped.matrix());
  return flipped;
}

/// Small whole numbers, which every type holds and any order of sums rotates exactly. The first line has an outlier,
/// the second is zero, the third makes every code the largest, and the fourth the least.
Tensor whole_lines(size_t lines, size_t depth, std::mt19937_64& random) {
  Tensor tensor({lines, depth});
  for (float& value : tensor.floats()) value = static_cast<float>(random() % 15) - 7;
  tensor.matrix().row(0)[random() % depth] = 4096;
  constexpr std::array<float, 3> kRunStarts{0, 5, -5};
  for (size_t line = 1; line < std::min<size_t>(lines, 4); ++line) {
    for (size_t at = 0; at < depth; ++at) {
      tensor.matrix().row(line)[at] = at % kRunDepth == 0 ? kRunStarts[line - 1] : 0;
    }
  }
  return tensor;
}

/// Of each line, with its places multiplied by `balance` to that power.
std::vector<ObviousCodes> obvious_lines(const Tensor& lines, std::span<const float> balance, int power) {
  std::vector<ObviousCodes> all;
  for (size_t row = 0; row < lines.rows(); ++row) {
    std::vector<double> line(lines.matrix().row(row), lines.matrix().row(row + 1));
    for (size_t at = 0; at < balance.size(); ++at) line[at] *= std::pow(balance[at], power);
    all.emplace_back(line);
  }
  return all;
}

void check_against_obvious(size_t rows, size_t depth, size_t cols, std::mt19937_64& random) {
  const auto coin = [&] { return random() % 2 == 0; };
  const auto any_dtype = [&] { return std::array{Dtype::kF32, Dtype::kBf16, Dtype::kF16}[random() % 3]; };
  const Tensor a_lines = whole_lines(rows, depth, random);
  const Tensor b_lines = whole_lines(cols, depth, random);
  std::vector<float> balance(coin() ? depth : 0);
  for (float& size : balance) size = coin() ? 1 : 4;
  const Dtype c_dtype = random() % 3 == 0 ? Dtype::kBf16 : Dtype::kF32;
  const Tensor residual = narrowed(random_tensor(rows, cols, 3), c_dtype);
  const Tensor bias = random_tensor(1, cols, 4);
  const bool with_epilogue = coin();

  const std::vector<ObviousCodes> left = obvious_lines(a_lines, balance, 1);
  const std::vector<ObviousCodes> right = obvious_lines(b_lines, balance, -1);
  Tensor sums = widened(residual);
  for (size_t index = 0; float& sum : sums.floats()) {
    const float dot = obvious_dot(left[index / cols], right[index % cols]);
    sum = with_epilogue ? dot + sum + bias.floats()[index % cols] : dot + 0;
    ++index;
  }
  const Tensor expected = narrowed(sums, c_dtype);

  const bool a_transposed = coin();
  const bool b_transposed = coin();
  const Tensor a = narrowed(a_transposed ? transpose_of(a_lines) : a_lines, any_dtype());
  const Tensor b = narrowed(b_transposed ? b_lines : transpose_of(b_lines), any_dtype());
  for_each_instruction_set([&] {
    for_each_int8_engine([&](Engine engine) {
      INFO(to_string(engine), " with ", simd_name(), ": ", rows, " x ", depth, " x ", cols);
      RightFactor factor({b.any_matrix(), b_transposed});
      factor.int8.balance = balance;
      BandedWeight bands(depth, cols, nullptr);
      bands.fill(Threads(2), factor.plain, balance);
      for (const size_t threads : {1U, 3U}) {
        factor.int8.bands = threads == 1 ? nullptr : &bands;
        BufferPool pool;
        Tensor c = narrowed(unwritten(rows, cols), c_dtype);
        multiply({Threads(threads), &pool}, engine, {a.any_matrix(), a_transposed}, factor, c.any_output(),
                 with_epilogue ? Epilogue{residual.any_matrix(), bias.floats()} : Epilogue{});
        CHECK(same_bits(c, expected));
        CHECK(pool.peak_bytes_in_use() <= product_scratch_bytes(engine, rows, depth, threads));
      }
    });
  });
}

TEST_CASE("products in 8 bits have the obvious version's bits on every engine, instruction set and thread count") {
  std::mt19937_64 random(1);
  const auto pick = [&](std::initializer_list<size_t> sizes) { return sizes.begin()[random() % sizes.size()]; };
  for (size_t round = 0; round < 30; ++round) {
    check_against_obvious(pick({1, 3, 5, 8, 13, 35, 71}), pick({1, 17, 64, 131, 256, 331, 577}),
                          pick({1, 15, 33, 64, 71, 130}), random);
  }
  check_against_obvious(533, 67, 66, random);
}

Tensor int8_product(Engine engine, Factor a, const RightFactor& b, size_t threads = 1) {
  Tensor c = unwritten(a.rows(), b.plain.cols());
  multiply({Threads(threads)}, engine, a, b, c.matrix());
  return c;
}

/// The length of the error, over that of the exact product. Rounding normal numbers to 255 even steps gives 0.7% for
/// each factor, and so about 1%.
double noise_in(const Tensor& found, const Tensor& a, const Tensor& b) {
  const Doubles exact = slow_product(Doubles(a), false, Doubles(b), false);
  double errors = 0;
  double squares = 0;
  for (size_t index = 0; index < exact.values.size(); ++index) {
    errors += std::pow(found.floats()[index] - exact.values[index], 2);
    squares += std::pow(exact.values[index], 2);
  }
  return std::sqrt(errors / squares);
}

TEST_CASE("products in 8 bits are within 1.5% of the exact ones, also of several slabs, and have one result") {
  for (const auto& [rows, depth, cols] : {std::array<size_t, 3>{15, 4403, 9}, {2101, 67, 5}, {37, 300, 70}}) {
    Tensor a = random_tensor(rows, depth, 1);
    const Tensor b = random_tensor(depth, cols, 2);
    // A channel that is always large, as in trained models.
    for (size_t row = 0; row < rows; ++row) a.matrix().row(row)[7] = 100;
    const Tensor first = int8_product(Engine::kWideCodes, as_is(a.matrix()), as_is(b.matrix()));
    CHECK(noise_in(first, a, b) < 0.015);
    const Tensor a_t = transpose_of(a);
    const Tensor b_t = transpose_of(b);
    for_each_instruction_set([&] {
      for_each_int8_engine([&](Engine engine) {
        INFO(to_string(engine), " with ", simd_name());
        CHECK(same_bits(int8_product(engine, as_is(a.matrix()), as_is(b.matrix()), 5), first));
        CHECK(same_bits(int8_product(engine, transposed(a_t.matrix()), transposed(b_t.matrix())), first));
      });
    });
  }
}

TEST_CASE("a balance keeps a product whose factors are large in different places") {
  Tensor a = random_tensor(9, 131, 1);
  Tensor b = random_tensor(131, 70, 2);
  for (size_t place = 0; place < b.rows(); place += 2) {
    for (size_t row = 0; row < a.rows(); ++row) a.matrix().row(row)[place] *= 100;
    for (size_t col = 0; col < b.cols(); ++col) b.matrix().row(place)[col] /= place == 4 ? HUGE_VALF : 100;
  }
  const Tensor b_t = transpose_of(b);
  for_each_instruction_set([&] {
    for (RightFactor factor : {as_is(b.matrix()), transposed(b_t.matrix())}) {
      CHECK(noise_in(int8_product(Engine::kWideCodes, as_is(a.matrix()), factor), a, b) > 0.2);
      std::vector<float> balance(b.rows());
      find_balance(factor.plain, balance);
      CHECK(balance[3] == std::abs(*std::max_element(b.matrix().row(3), b.matrix().row(4),
                                                     [](float x, float y) { return std::abs(x) < std::abs(y); })));
      factor.int8.balance = balance;
      CHECK(noise_in(int8_product(Engine::kWideCodes, as_is(a.matrix()), factor), a, b) < 0.012);
    }
  });
}

TEST_CASE("a weight that is held only as panels gives the same product in 8 bits, either way") {
  for_each_workspace([](const Workspace& workspace) {
    for (const Precision holding : {Precision::kF32, Precision::kBf16}) {
      const Tensor weight = narrowed(random_tensor(331, 277, 1), dtype_of(holding));
      PackedWeight packed(weight.rows(), weight.cols(), holding, nullptr);
      packed.fill(workspace.threads, as_is(weight.any_matrix()));
      const RightFactor plain = as_is(weight.any_matrix());
      const RightFactor alone(as_is({nullptr, dtype_of(holding), weight.rows(), weight.cols(), weight.cols()}), packed);
      for (const auto& [one, other] : {std::pair(plain, alone), {plain.flipped(), alone.flipped()}}) {
        const Tensor x = random_tensor(3, one.plain.rows(), 2);
        CHECK(same_bits(int8_product(Engine::kWideCodes, as_is(x.matrix()), other),
                        int8_product(Engine::kWideCodes, as_is(x.matrix()), one)));
      }
    }
  });
}

TEST_CASE("a number that is not finite spoils its row or column in 8 bits, and no other") {
  for_each_instruction_set([] {
    for_each_int8_engine([](Engine engine) {
      for (const float damage : {NAN, -HUGE_VALF}) {
        for (const bool flip : {false, true}) {
          Tensor a = random_tensor(19, 19, 1);
          Tensor b = random_tensor(19, 19, 2);
          a.matrix().row(5)[5] = b.matrix().row(17)[17] = damage;
          const Tensor c = int8_product(engine, {a.matrix(), flip}, Factor{b.matrix(), flip});
          size_t wrong = 0;
          for (size_t index = 0; index < c.floats().size(); ++index) {
            wrong += std::isfinite(c.floats()[index]) == (index / 19 == 5 || index % 19 == 17);
          }
          CHECK(wrong == 0);
        }
      }
    });
  });
}

}  // namespace
}  // namespace stagecoach::test
