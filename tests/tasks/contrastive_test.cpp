#include <doctest/doctest.h>

#include <cmath>

#include "tasks/embed/objective.h"

namespace stagecoach::test {
namespace {

/// The sum of the terms where all vectors are alike, which is the logarithm of each query's count of candidates.
double flat_loss(const std::vector<std::uint64_t>& keys, size_t each) {
  const std::vector<float> ones(keys.size(), 1);
  return ContrastiveObjective(keys, each).survey(Workspace(), ConstMatrix{ones.data(), keys.size(), 1});
}

TEST_CASE("a repeated text is never its own negative") {
  CHECK(flat_loss({1, 11, 2, 12, 3, 13}, 2) == doctest::Approx(std::log(3 * 3 * 3)));
  // Two queries with one positive; one query with two; and a query that is another's positive.
  CHECK(flat_loss({1, 11, 2, 11, 3, 13}, 2) == doctest::Approx(std::log(2 * 2 * 3)));
  CHECK(flat_loss({1, 11, 1, 12, 3, 13}, 2) == doctest::Approx(std::log(2 * 2 * 3)));
  CHECK(flat_loss({1, 11, 2, 1, 3, 13}, 2) == doctest::Approx(std::log(2 * 3 * 3)));
  // The first's negative is the second's positive, and the second has none.
  CHECK(flat_loss({1, 11, 12, 2, 12, 0}, 3) == doctest::Approx(std::log(3 * 2)));
}

}  // namespace
}  // namespace stagecoach::test
