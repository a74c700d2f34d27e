#pragma once

#include "plan/deployment.h"
#include "train/settings.h"

namespace stagecoach {

/// The command that runs `train` with these options as the deployment says.
std::string mpirun_line(const Deployment& deployment, GivenOptions options);

/// A batch script for the same, which queues itself again until the run has finished. The settings need `out`.
/// Each note becomes a comment, and must be one line.
std::string slurm_script(const Deployment& deployment, const Settings& settings, const std::vector<std::string>& notes);

}  // namespace stagecoach
