#pragma once

#include "hub/cache.h"
#include "hub/progress.h"
#include "hub/remote.h"

namespace stagecoach::hub {

/// Puts a file in its snapshot, whole or not at all. One process downloads it while any others wait,
/// and it takes up where an earlier one stopped.
void download(const RemoteFile& file, Remote& remote, Cache& cache, const HubSettings& settings, ProgressLog& progress);

}  // namespace stagecoach::hub
