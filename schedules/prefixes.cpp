#include "schedules/prefixes.h"

#include "schedules/generators.h"

namespace stagecoach {

Schedule prefix_forwards(const std::vector<size_t>& placement, size_t first, size_t count) {
  Schedule schedule = forward_only(placement, count);
  for (std::vector<Action>& row : schedule.actions) {
    for (Action& action : row) action.microbatch += first;
  }
  return schedule;
}

Schedule prefix_backwards(const std::vector<size_t>& placement, size_t first, size_t count) {
  Schedule schedule = forward_only({placement.rbegin(), placement.rend()}, count);
  for (std::vector<Action>& row : schedule.actions) {
    for (Action& action : row) {
      action = {placement.size() - 1 - action.stage, ActionKind::kBackward, first + count - 1 - action.microbatch};
    }
  }
  return schedule;
}

Schedule with_prefixes(const Schedule& schedule, size_t count) {
  const std::vector<size_t> placement = schedule.placement();
  const size_t first = schedule.microbatches();
  const Schedule backwards = prefix_backwards(placement, first, count);
  Schedule whole{schedule.name, prefix_forwards(placement, first, count).actions, count};
  for (size_t rank = 0; rank < whole.ranks(); ++rank) {
    for (const auto* part : {&schedule.actions[rank], &backwards.actions[rank]}) {
      whole.actions[rank].insert(whole.actions[rank].end(), part->begin(), part->end());
    }
  }
  return whole;
}

}  // namespace stagecoach
