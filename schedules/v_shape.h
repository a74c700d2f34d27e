#pragma once

#include <array>

#include "schedules/schedule.h"

namespace stagecoach {

/// How one microbatch travels a V, in which rank r holds stages r and 2p - 1 - r: down the ranks and up again for
/// its forward, then down and up for its backward. Time is counted in slots, each one action of one stage. The
/// slower the travel, the more microbatches are under way, and the less the ranks idle.
struct VShape {
  size_t down;  ///< slots from a rank to the next, moving away from rank 0
  size_t up;    ///< slots from a rank to the next, moving back
  /// LayerState from each leg to the next. They must give a rank's two F and two I different slots modulo six.
  std::array<size_t, 3> turns;
  size_t most_held;  ///< the most forwards that a rank may have run without their W, over both its stages
  /// Once this many of a rank's two stages have run all their forwards, a W only fills a slot that would be idle:
  /// from then on the last microbatch's path sets the makespan.
  size_t drain_after;
};

/// Fills the empty rows of `schedule`. The method is from "Pipeline Parallelism with Controllable Memory"
/// (arXiv 2405.15362): repeat one microbatch's path every six slots, then close the gaps at both ends.
Schedule v_shape(Schedule schedule, size_t microbatches, const VShape& shape);

}  // namespace stagecoach
