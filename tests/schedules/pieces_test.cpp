#include <doctest/doctest.h>

#include "schedules/generators.h"
#include "schedules/pieces.h"
#include "schedules/random_schedule.h"
#include "schedules/simulator.h"
#include "schedules/validator.h"

namespace stagecoach::test {
namespace {

Schedule for_pieces(std::string_view name, size_t ranks, size_t microbatches, size_t pieces) {
  Schedule schedule = make_schedule(name, ranks, places_for(microbatches, pieces));
  schedule.pieces = pieces;
  return schedule;
}

/// On every stage, a piece's forward follows that of the piece before, and its backward follows that of the piece
/// after.
void check_dependencies(const Schedule& schedule, const std::vector<size_t>& counts) {
  std::vector<bool> is_continued;
  for (const size_t count : counts) {
    is_continued.insert(is_continued.end(), count, true);
    is_continued.back() = false;
  }
  REQUIRE_NOTHROW(validate(schedule, schedule.ranks(), is_continued.size()));
  enum Progress : std::uint8_t { kNone, kForwarded, kDifferentiated };
  std::vector progress(schedule.stages(), std::vector(is_continued.size(), kNone));
  bool in_order = true;
  for (const auto& row : schedule.actions) {
    for (const auto [stage, kind, piece] : row) {
      std::vector<Progress>& own = progress[stage];
      if (kind == ActionKind::kForward) {
        in_order = in_order && (piece == 0 || !is_continued[piece - 1] || own[piece - 1] == kForwarded);
        own[piece] = kForwarded;
      } else if (kind != ActionKind::kWeight) {
        in_order = in_order && (!is_continued[piece] || own[piece + 1] == kDifferentiated);
        own[piece] = kDifferentiated;
      }
    }
  }
  CHECK(in_order);
}

std::vector<size_t> order_of_gradients(const Schedule& schedule, size_t stage) {
  std::vector<size_t> order;
  for (const Action& action : schedule.actions[schedule.placement()[stage]]) {
    const bool adds = action.kind == ActionKind::kBackward || action.kind == ActionKind::kWeight;
    if (action.stage == stage && adds) order.push_back(action.microbatch);
  }
  return order;
}

TEST_CASE("every schedule takes any pieces, and the built-in ones add up their gradients in one order") {
  std::mt19937_64 random(1);
  for (size_t turn = 0; turn < 60; ++turn) {
    const size_t ranks = 1 + random() % 5;
    const size_t most = 2 + random() % 5;
    std::vector<size_t> counts(1 + random() % 9);
    for (size_t& count : counts) count = 1 + random() % most;
    const size_t room = counts.size() + random() % 3;
    const std::vector<size_t> expected = order_of_gradients(with_pieces(gpipe(1, room), counts), 0);
    for (const std::string& name : schedule_names()) {
      for (const size_t pieces : {size_t{1}, most}) {
        INFO(name, " in turn ", turn, ", with places for ", pieces);
        const Schedule schedule = with_pieces(for_pieces(name, ranks, room, pieces), counts);
        check_dependencies(schedule, counts);
        CHECK(order_of_gradients(schedule, random() % schedule.stages()) == expected);
      }
    }
    check_dependencies(with_pieces(random_schedule(turn, ranks, ranks + turn % 4, room), counts), counts);
  }
}

TEST_CASE("under 1f1b, pieces divide the idle time, and a rank holds little more than one microbatch") {
  constexpr size_t kRanks = 4;
  constexpr size_t kPieces = 8;
  for (const size_t microbatches : {1U, 6U}) {
    const Schedule schedule =
        with_pieces(for_pieces("1f1b", kRanks, microbatches, kPieces), std::vector(microbatches, kPieces));
    const Timeline timeline = simulate(schedule, uniform_costs(schedule));
    CHECK(timeline.makespan == doctest::Approx(3 * static_cast<double>(microbatches * kPieces + kRanks - 1)));
    CHECK(timeline.peak_in_flight.front() == (microbatches == 1 ? kPieces : kPieces + kRanks - 1));
  }
}

TEST_CASE("a schedule with too little room for the pieces is refused") {
  const Schedule schedule = for_pieces("1f1b", 2, 2, 3);
  CHECK_THROWS_AS(with_pieces(schedule, std::vector<size_t>{4, 1}), ScheduleError);
  CHECK_THROWS_AS(with_pieces(schedule, std::vector<size_t>{1, 1, 1}), ScheduleError);
}

}  // namespace
}  // namespace stagecoach::test
