#include <bit>

#include "kernels/reference.h"
#include "kernels/x86/amx_tiles.h"

namespace stagecoach::test {
namespace {

/// What Intel's manual says that the instructions do, so that any CPU tests the code around them.
class ImitatedTiles {
 public:
  void set_rows(size_t upper, size_t lower) { rows_ = {upper, upper, lower, lower, upper, lower, kSide, kSide}; }
  template <size_t kTile>
  void zero() {
    tiles_[kTile] = {};
  }
  template <size_t kTile>
  void load(const float* from, size_t stride) {
    for (size_t row = 0; row < rows_[kTile]; ++row) std::copy_n(from + row * stride, kSide, tiles_[kTile][row].begin());
  }
  template <size_t kTile>
  void stream(const float* from, size_t stride) {
    load<kTile>(from, stride);
  }
  template <size_t kTile>
  void store(float* to, size_t stride) {
    for (size_t row = 0; row < rows_[kTile]; ++row) std::ranges::copy(tiles_[kTile][row], to + row * stride);
  }
  template <size_t kSums, size_t kLeft, size_t kRight>
  void add_product() {
    const auto half = [](float word, int shift) {
      return std::bit_cast<float>(std::bit_cast<std::uint32_t>(word) >> shift << 16);
    };
    for (size_t at = 0; at < rows_[kSums] * kSide * kSide; ++at) {
      const auto [row, col, word] = std::array{at / kSide / kSide, at / kSide % kSide, at % kSide};
      for (const int shift : {0, 16}) {
        tiles_[kSums][row][col] += half(tiles_[kLeft][row][word], shift) * half(tiles_[kRight][word][col], shift);
      }
    }
  }

 private:
  static constexpr size_t kSide = 16;
  std::array<size_t, 8> rows_{};
  std::array<std::array<std::array<float, kSide>, kSide>, 8> tiles_{};
};

TEST_CASE("AMX's tiles give the rounded product, at any size and with any epilogue") {
  for (size_t seed = 0; seed < 200; ++seed) {
    const auto draw = [&](size_t what, size_t count) { return RandomKey(seed).bits(what) % count; };
    const bool by_columns = draw(0, 3) == 0;
    const size_t rows = 1 + draw(1, 70);
    const size_t words = draw(2, by_columns ? 33 : 70);
    const size_t cols = draw(3, 2) == 0 ? 16 * (1 + draw(4, 4)) : 1 + draw(4, kPanelCols);
    INFO(rows, " rows, ", words, " words and ", cols, " columns, from seed ", seed);
    const Tensor a = random_tensor(rows, 2 * words, seed);
    const Tensor b = random_tensor(2 * words, cols, seed + 1);
    Tensor left = by_columns ? unwritten(words, rows + 1) : unwritten(rows, words);
    Tensor panel = unwritten(words, kPanelCols);
    by_columns ? pack_right(Precision::kBf16, transposed(a.matrix()), left.matrix())
               : pack_left(Precision::kBf16, as_is(a.matrix()), left.matrix());
    pack_right(Precision::kBf16, as_is(b.matrix()), panel.matrix());
    const Tensor bias = random_tensor(1, cols, seed + 2);
    std::array results{random_tensor(rows, cols, seed + 3), random_tensor(rows, cols, seed + 3)};
    const auto product_into = [&](Tensor& c) -> PanelProduct {
      return {.engine = Engine::kRounded,
              .left = by_columns ? LeftWords::columns_of(left.matrix()) : LeftWords::rows_of(left.matrix()),
              .panel = panel.matrix(),
              .c = c.matrix(),
              .epilogue = {draw(5, 2) == 0 ? c.matrix() : Matrix{},
                           draw(6, 3) == 0 ? bias.floats() : std::span<const float>(), draw(7, 3) == 0 ? 0.5F : 1},
              .prefetch = true,
              .upcoming = a.matrix()};
    };
    multiply_panel(product_into(results[0]));
    ImitatedTiles unit;
    PanelProduct product = product_into(results[1]);
    Tensor padded = unwritten(rows, round_up(words, kAmxSquare / 2));
    Tensor ordered = unwritten(round_up(rows, kAmxSquare), padded.cols());
    pack_left(Precision::kBf16, as_is(a.matrix()), padded.matrix());
    for (size_t row = 0; row < rows && draw(0, 3) == 1; row += kAmxSquare) {
      order_by_steps(padded.matrix().slice_rows(run_from(row, kAmxSquare, rows)), ordered.matrix().row(row));
      product.left = LeftWords::steps_of(ordered.matrix());
    }
    TileProduct(unit, product).run();
    CHECK(error_of(results[1], Doubles(results[0])) < 1e-5);
  }
}

}  // namespace
}  // namespace stagecoach::test
