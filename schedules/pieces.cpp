#include "schedules/pieces.h"

#include <fmt/core.h>

#include <algorithm>

namespace stagecoach {

Schedule with_pieces(const Schedule& schedule, std::span<const size_t> counts) {
  const size_t most = counts.empty() ? 1 : std::ranges::max(counts);
  if (counts.size() > whole_microbatches(schedule) || (schedule.pieces > 1 && most > schedule.pieces)) {
    throw ScheduleError(
        fmt::format("{}: it has no room for {} microbatches of up to {} pieces.", schedule.name, counts.size(), most));
  }
  std::vector<size_t> starts;
  std::vector<size_t> backwards;
  for (const size_t count : counts) {
    starts.push_back(backwards.size());
    for (size_t piece = count; piece-- > 0;) backwards.push_back(starts.back() + piece);
  }

  Schedule result{schedule.name, std::vector<std::vector<Action>>(schedule.ranks())};
  for (size_t rank = 0; rank < schedule.ranks(); ++rank) {
    for (const auto [stage, kind, place] : schedule.actions[rank]) {
      const bool forward = kind == ActionKind::kForward;
      const auto add = [&, stage = stage, kind = kind](size_t turn) {
        if (turn < backwards.size()) result.actions[rank].push_back({stage, kind, forward ? turn : backwards[turn]});
      };
      if (schedule.pieces > 1) {
        // The backward at a place follows the forward there, and so that of its microbatch's last piece.
        if (const size_t delay = forward ? 0 : most - 1; place >= delay) add(place - delay);
      } else if (place < counts.size()) {
        for (size_t piece = 0; piece < counts[place]; ++piece) add(starts[place] + piece);
      }
    }
  }
  return result;
}

}  // namespace stagecoach
