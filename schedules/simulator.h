#pragma once

#include <vector>

#include "schedules/schedule.h"

namespace stagecoach {

/// What one microbatch costs on one stage. Times and memory are each in any one unit.
struct StageCost {
  double forward = 1;
  double input = 1;
  double weight = 1;
  double held_after_forward = 1;  ///< memory held from the start of F to the end of I or B
  double held_after_input = 1;    ///< memory held from the end of I to the end of W

  /// B takes as long as I and W together.
  double duration(ActionKind kind) const;
  /// How much more memory is held after an action than before it.
  double growth(ActionKind kind) const;
};

struct Costs {
  std::vector<StageCost> stages;
  double transfer = 0;  ///< the delay of a tensor between two different ranks; neither is busy with it
  /// For each stage, what a prefix costs there. Empty if it is the same.
  std::vector<StageCost> prefix_stages{};
};

/// The costs are those of a rank's whole share of the model: each of its v stages takes and holds 1/v.
Costs uniform_costs(const Schedule& schedule, double forward = 1, double input = 1, double weight = 1,
                    double transfer = 0);

struct Span {
  Action action;
  double start = 0;
  double end = 0;
};

/// One step in time. Every vector has an element per rank.
struct Timeline {
  double makespan = 0;
  double bubble_fraction = 0;  ///< the idle share of all the ranks' time
  std::vector<double> busy;
  std::vector<double> peak_held;
  /// Microbatches between their F and the end of their B or W, each of a rank's v stages counting 1/v.
  std::vector<double> peak_in_flight;
  std::vector<std::vector<Span>> spans;
};

/// Starts every action as soon as its rank is free and its input has arrived. The schedule must be valid. Throws
/// ScheduleError unless there is a cost for each stage, and all are finite and not negative.
Timeline simulate(const Schedule& schedule, const Costs& costs);

}  // namespace stagecoach
