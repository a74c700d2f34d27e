#include "cluster/placement.h"

#include <doctest/doctest.h>

#include <numeric>

#include "base/strings.h"
#include "cluster/hosts.h"

namespace stagecoach::test {
namespace {

std::vector<size_t> cpus_from(size_t first, size_t end) {
  std::vector<size_t> cpus(end - first);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

/// Each rank's hardware threads.
std::string placed_on(const std::string& machine, const std::vector<size_t>& allowed, size_t ranks,
                      size_t threads = 0) {
  RankEnvironment rank;
  rank.host = "node";
  rank.cores = {allowed.front()};
  rank.core_quota = SIZE_MAX;
  rank.threads = threads;
  rank.free_cores = cores_of(allowed, machine);
  std::vector<std::string> places;
  for (const RankResources& one : share_hosts(std::vector(ranks, rank)).ranks) {
    CHECK((threads > 0 || one.threads == one.cpus.size() || ranks > rank.free_cores.size()));
    places.push_back(format_cpus(one.cpus));
  }
  return join(places, " ");
}

}  // namespace

TEST_CASE("no rank spans two sockets when there is one for each") {
  const std::string machine = "package:2 numa:1 l3:1 core:8 pu:1";
  CHECK(placed_on(machine, cpus_from(0, 16), 1) == "0-15");
  CHECK(placed_on(machine, cpus_from(0, 16), 2) == "0-7 8-15");
  CHECK(placed_on(machine, cpus_from(0, 16), 3) == "0-3 4-7 8-15");
}

TEST_CASE("twelve chiplets go to the ranks whole where they divide, and evenly where they do not") {
  const std::string machine = "package:1 numa:1 l3:12 core:8 pu:1";
  CHECK(placed_on(machine, cpus_from(0, 96), 4) == "0-23 24-47 48-71 72-95");
  CHECK(placed_on(machine, cpus_from(0, 96), 8) == "0-11 12-23 24-35 36-47 48-59 60-71 72-83 84-95");
  CHECK(placed_on(machine, cpus_from(3, 24), 3) == "3-7 8-15 16-23");
}

TEST_CASE("hyperthreads count as one core, however they are numbered") {
  CHECK(placed_on("package:1 core:4 pu:2", cpus_from(0, 8), 2) == "0,2 4,6");
  CHECK(placed_on("package:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)", cpus_from(0, 8), 2) == "0-1 2-3");
  CHECK(placed_on("package:1 core:4 pu:2", {1, 2, 3, 7}, 1) == "1-2,7");
}

TEST_CASE("a partial cpuset is kept to, and ranks that are too many or too wide share it") {
  const std::string machine = "package:2 numa:1 core:8 pu:1";
  CHECK(placed_on(machine, cpus_from(2, 11), 3) == "2-4 5-7 8-10");
  CHECK(placed_on(machine, cpus_from(6, 9), 4) == "6-8 6-8 6-8 6-8");
  CHECK(placed_on(machine, cpus_from(0, 16), 2, 12) == "0-15 0-15");
}

TEST_CASE("every core goes to one rank, and every rank gets some") {
  for (size_t end = 1; end <= 24; end += 1 + end / 8) {
    const std::vector<Core> cores = cores_of(cpus_from(end / 3, end), "package:2 numa:2 l3:2 core:3 pu:1");
    for (size_t ranks = 1; ranks <= cores.size(); ++ranks) {
      const std::vector<Range> places = place_ranks(cores, ranks);
      REQUIRE(places.size() == ranks);
      size_t next = 0;
      for (const Range place : places) CHECK((place.begin == std::exchange(next, place.end) && place.size() > 0));
      CHECK(next == cores.size());
    }
  }
}

}  // namespace stagecoach::test
