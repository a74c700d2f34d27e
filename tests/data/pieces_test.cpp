#include <doctest/doctest.h>

#include <numeric>
#include <random>

#include "data/pieces.h"

namespace stagecoach::test {
namespace {

TEST_CASE("the pieces of a long sequence are of equal work, so the later ones are shorter") {
  const PieceRule rule{1024, 3000};
  std::vector<size_t> positions(8192);
  std::iota(positions.begin(), positions.end(), 0);
  const std::vector<size_t> sizes = rule.sizes(positions);
  REQUIRE(sizes.size() == 8);
  CHECK(std::ranges::is_sorted(sizes, std::greater()));
  const auto work_until = [](size_t end) { return 3000 * end + end * (end - 1) / 2; };
  for (size_t start = 0; const size_t size : sizes) {
    CHECK(ratio(work_until(start + size) - work_until(start), work_until(8192)) ==
          doctest::Approx(0.125).epsilon(0.001));
    start += size;
  }
}

TEST_CASE("whatever the positions, the pieces hold every row, and none is empty or beyond the planner's bound") {
  std::mt19937_64 random(1);
  for (size_t turn = 0; turn < 500; ++turn) {
    const PieceRule rule{1 + random() % 40, 1 + random() % 50};
    std::vector<size_t> positions{random() % 100};
    for (size_t rows = random() % 700; rows > 0; --rows) {
      positions.push_back(random() % 60 == 0 ? 0 : positions.back() + 1);
    }
    const std::vector<size_t> sizes = rule.sizes(positions);
    REQUIRE(sizes.size() == rule.count_for(positions.size()));
    CHECK(std::accumulate(sizes.begin(), sizes.end(), size_t{0}) == positions.size());
    CHECK(std::ranges::min(sizes) > 0);
    CHECK(std::ranges::max(sizes) <= rule.most_rows(positions.size()));
  }
}

}  // namespace
}  // namespace stagecoach::test
