#include "schedules/generators.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "schedules/csv.h"
#include "schedules/simulator.h"
#include "schedules/validator.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

/// Whether each stage runs each kind of action for microbatches 0, 1, 2, ...
bool ascends(const Schedule& schedule) {
  std::vector<std::array<size_t, 4>> next(schedule.stages());
  for (const auto& row : schedule.actions) {
    for (const Action& action : row) {
      if (action.microbatch != next[action.stage][static_cast<size_t>(action.kind)]++) return false;
    }
  }
  return true;
}

struct Bound {
  double idle;
  double held;
};

/// The published figures, for F = I = W = 1.
Bound bound_of(std::string_view name, size_t ranks, size_t microbatches, size_t chunks) {
  const auto p = static_cast<double>(ranks);
  const auto m = static_cast<double>(microbatches);
  const auto v = static_cast<double>(chunks);
  if (name == "gpipe") return {3 * (p - 1), m};
  if (name == "1f1b") return {3 * (p - 1), std::min(p, m)};
  if (name == "interleaved") return {3 * (p - 1) / v, p + (p - 1) / v};
  if (name == "breadth-first") return {3 * (p - 1) / v, std::min(5 * p, m)};
  if (name == "zb-h1") return {p - 1, p};
  if (name == "zb-v") return {(p - 1) / 2, p};
  return {1.5 * (p - 1), std::floor(p / 2) + 1};
}

void check_generator(const std::string& name, size_t ranks, size_t microbatches, size_t chunks = 2) {
  INFO(name, ", ", ranks, " ranks, ", microbatches, " microbatches, ", chunks, " chunks");
  const Schedule schedule = make_schedule(name, ranks, microbatches, chunks);
  REQUIRE_NOTHROW(validate(schedule, ranks, microbatches));
  CHECK(schedule.name == name);
  CHECK(schedule.stages() == ranks * stages_per_rank(name, chunks));
  CHECK(ascends(schedule));

  // A stage's F, I and W take 1 each, so that every time is a whole number.
  const auto stages = static_cast<double>(stages_per_rank(name, chunks));
  const Timeline timeline = simulate(schedule, uniform_costs(schedule, stages, stages, stages));
  const Bound bound = bound_of(name, ranks, microbatches, chunks);
  CHECK(std::ranges::max(timeline.peak_in_flight) <= doctest::Approx(bound.held).epsilon(1e-12));
  if (microbatches < 3 * ranks || (chunks > 2 && microbatches % ranks != 0)) return;
  const double idle = timeline.makespan / stages - 3 * static_cast<double>(microbatches);
  CHECK(idle <= doctest::Approx(bound.idle).epsilon(1e-12));
}

TEST_CASE("every generator is valid, ascending and within its bounds for all small counts") {
  for (const std::string& name : schedule_names()) {
    for (size_t ranks = 1; ranks <= 9; ++ranks) {
      for (size_t microbatches = 1; microbatches <= 4 * ranks + 1; ++microbatches) {
        check_generator(name, ranks, microbatches);
      }
    }
  }
}

TEST_CASE("every generator meets its bounds on up to 64 ranks") {
  std::mt19937_64 random(1);
  for (const std::string& name : schedule_names()) {
    for (size_t ranks = 10; ranks <= 64; ++ranks) {
      check_generator(name, ranks, 3 * ranks + random() % ranks);
      check_generator(name, ranks, 1 + random() % (2 * ranks));
    }
  }
  check_generator("zb-v", 64, 1024);
}

TEST_CASE("interleaved takes any number of chunks") {
  for (const size_t chunks : {1U, 3U, 4U, 7U}) {
    for (size_t ranks = 1; ranks <= 8; ++ranks) {
      for (size_t microbatches = 1; microbatches <= 4 * ranks; ++microbatches) {
        check_generator("interleaved", ranks, microbatches, chunks);
      }
    }
  }
}

TEST_CASE("the generators give the orders that their header draws") {
  CHECK(to_csv(gpipe(2, 3)) == "0F0,0F1,0F2,0B0,0B1,0B2\n1F0,1F1,1F2,1B0,1B1,1B2\n");
  CHECK(to_csv(one_f_one_b(2, 3)) == "0F0,0F1,0B0,0F2,0B1,0B2\n1F0,1B0,1F1,1B1,1F2,1B2\n");
  CHECK(to_csv(zb_h1(2, 2)) == "0F0,0F1,0I0,0W0,0I1,0W1\n1F0,1I0,1F1,1I1,1W0,1W1\n");
}

TEST_CASE("stages are placed in a loop or in a V") {
  CHECK(interleaved(3, 2, 2).placement() == std::vector<size_t>{0, 1, 2, 0, 1, 2});
  CHECK(zb_v(3, 2).placement() == std::vector<size_t>{0, 1, 2, 2, 1, 0});
  CHECK(v_half(3, 2).placement() == std::vector<size_t>{0, 1, 2, 2, 1, 0});
}

TEST_CASE("zb-v leaves no gap between a rank's first action and its last") {
  for (size_t ranks = 1; ranks <= 16; ++ranks) {
    const Schedule schedule = zb_v(ranks, 2 * ranks - 1);
    const Timeline timeline = simulate(schedule, uniform_costs(schedule));
    for (size_t rank = 0; rank < ranks; ++rank) {
      CHECK(timeline.spans[rank].back().end - timeline.spans[rank].front().start == timeline.busy[rank]);
    }
  }
}

TEST_CASE("a schedule truncated to a short batch is valid and ascending") {
  for (const std::string& name : schedule_names()) {
    for (size_t kept = 1; kept <= 9; ++kept) {
      const Schedule schedule = truncated(make_schedule(name, 4, 9), kept);
      CHECK_NOTHROW(validate(schedule, 4, kept));
      CHECK(ascends(schedule));
    }
  }
}

TEST_CASE("unusable requests are refused with the cause") {
  const auto refusal = [](std::string_view name, size_t ranks, size_t microbatches, size_t chunks = 2) {
    return message_of<ScheduleError>([&] { make_schedule(name, ranks, microbatches, chunks); });
  };
  CHECK(refusal("zb", 2, 2) ==
        "zb: no built-in schedule has this name. Use one of gpipe, 1f1b, interleaved, zb-h1, zb-v, v-half, "
        "breadth-first.");
  CHECK(contains(refusal("interleaved", 2, 2, 0), "0 chunks"));
  CHECK(contains(refusal("interleaved", 2, 2, SIZE_MAX), "too many"));
  for (const std::string& name : schedule_names()) {
    CHECK(contains(refusal(name, 0, 2), "0 ranks"));
    CHECK(contains(refusal(name, 2, 0), "0 microbatches"));
    CHECK(contains(refusal(name, size_t{1} << 32, size_t{1} << 32), "too many"));
  }
}

}  // namespace
}  // namespace stagecoach::test
