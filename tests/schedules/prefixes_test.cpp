#include <doctest/doctest.h>

#include "schedules/csv.h"
#include "schedules/generators.h"
#include "schedules/prefixes.h"
#include "schedules/simulator.h"
#include "schedules/validator.h"

namespace stagecoach::test {
namespace {

TEST_CASE("every built-in schedule takes prefixes") {
  for (const std::string& name : schedule_names()) {
    for (size_t ranks = 1; ranks <= 5; ++ranks) {
      for (const size_t prefixes : {1U, 3U, 8U}) {
        const Schedule schedule = with_prefixes(make_schedule(name, ranks, 7), prefixes);
        CHECK_NOTHROW(validate(schedule, ranks, 7 + prefixes));
      }
    }
  }
}

TEST_CASE("a microbatch must lie between the forward and the backward of what it continues") {
  const auto check = [](const char* row, size_t prefixes) {
    Schedule schedule = parse_csv(row, "mine.csv");
    schedule.prefixes = prefixes;
    validate(schedule);
  };
  CHECK_NOTHROW(check("0F1,0F2,0F0,0I0,0I2,0B1,0W0,0W2", 2));
  CHECK_THROWS_WITH(check("0F0,0F1,0B0,0B1", 1), doctest::Contains("mine.csv: 0F0 continues microbatch 1"));
  CHECK_THROWS_WITH(check("0F1,0F0,0B1,0B0", 1), doctest::Contains("mine.csv: 0B0 continues microbatch 1"));
  CHECK_THROWS_WITH(check("0F2,0F1,0F0,0B0,0B2,0B1", 2), doctest::Contains("0F2 continues microbatch 1"));
  CHECK_THROWS_WITH(check("0F1,0F2,0F0,0B0,0B1,0B2", 2), doctest::Contains("--share-prefixes off"));
}

TEST_CASE("a prefix has its own cost, and in pieces it keeps more ranks busy") {
  const auto makespan = [](size_t pieces) {
    const Schedule schedule = with_prefixes(one_f_one_b(2, 4), pieces);
    Costs costs = uniform_costs(schedule, 1, 1, 0);
    const double each = 12 / static_cast<double>(pieces);
    costs.prefix_stages.assign(2, {each, each, 0});
    return simulate(schedule, costs).makespan;
  };
  // Each way, the second rank works on all of it, and waits for one piece or is waited for.
  CHECK(makespan(1) == doctest::Approx(2 * (12 + 12) + 8));
  CHECK(makespan(3) == doctest::Approx(2 * (12 + 4) + 8));
}

}  // namespace
}  // namespace stagecoach::test
