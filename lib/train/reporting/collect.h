#pragma once

#include "report/report.h"
#include "runtime/worker.h"
#include "train/setup/job.h"

namespace stagecoach {

/// Gathers each rank's figures, checkpoints and last step, and adds what the job says of itself.
/// Every rank calls it; the result is whole on rank 0. `plan` is the one for the last sizes.
Report collect_report(World& world, const Job& job, const Plan& plan, Worker& worker, RankFigures mine,
                      const std::vector<Span>& last_step);

/// What the job says of itself, which is all that a report has before any step.
Report outline_report(const Job& job);

}  // namespace stagecoach
