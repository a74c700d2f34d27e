#pragma once

#include "schedules/schedule.h"

namespace stagecoach {

/// Proves that the schedule is complete, keeps its prefixes in order and runs to its end, given that a send never
/// blocks. Otherwise throws a ScheduleError that starts with the schedule's name and names the cells at fault; for a
/// deadlock, its cycle. Time and memory follow the number of actions, however large the numbers in them.
void validate(const Schedule& schedule);

/// Also checks that the schedule is for a run with these counts.
void validate(const Schedule& schedule, size_t ranks, size_t microbatches);

}  // namespace stagecoach
