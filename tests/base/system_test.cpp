#include <doctest/doctest.h>

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "base/threads.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

TEST_CASE("permute is a permutation for every count") {
  for (const std::uint64_t count : {1U, 2U, 3U, 16U, 17U, 255U, 1000U}) {
    std::set<std::uint64_t> seen;
    for (std::uint64_t i = 0; i < count; ++i) seen.insert(RandomKey(count).permute(i, count));
    CHECK(seen.size() == count);
    CHECK(*seen.rbegin() == count - 1);
  }
}

TEST_CASE("normal numbers have mean 0 and deviation 1") {
  constexpr int kDraws = 100'000;
  const RandomKey key = RandomKey(1).with("w");
  double sum = 0;
  double squares = 0;
  for (std::uint64_t i = 0; i < kDraws; ++i) {
    sum += key.normal(i);
    squares += key.normal(i) * key.normal(i);
  }
  CHECK(std::abs(sum / kDraws) < 0.01);
  CHECK(std::abs(squares / kDraws - 1) < 0.02);
}

TEST_CASE("threads cover a range once, and pass on the first failure") {
  for (const size_t count : {0U, 1U, 15U, 16U, 17U, 100U}) {
    std::vector<int> visits(count);
    Threads(3).for_ranges(count, 8, [&](Range range) {
      for (size_t i = range.begin; i < range.end; ++i) ++visits[i];
    });
    CHECK(static_cast<size_t>(std::count(visits.begin(), visits.end(), 1)) == count);
  }
  const auto fail = [](size_t index, size_t) { throw Error("task {}", index); };
  CHECK(message_of<Error>([&] { Threads(3).for_each(9, fail); }) == "task 0");
}

TEST_CASE("a lock is exclusive and ends with its holder") {
  const Scratch scratch;
  std::optional<File> lock = File::try_lock(scratch / "lock");
  CHECK(lock.has_value());
  CHECK_FALSE(File::try_lock(scratch / "lock").has_value());
  lock.reset();
  CHECK(File::try_lock(scratch / "lock").has_value());
}

}  // namespace
}  // namespace stagecoach::test
