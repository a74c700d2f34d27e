#pragma once

#include "model/hub/cache.h"
#include "model/hub/progress.h"
#include "model/hub/remote.h"

namespace stagecoach::hub {

/// Puts a file in its snapshot, whole or not at all. One process downloads it while any others wait,
/// and it takes up where an earlier one stopped.
void download(const RemoteFile& file, Remote& remote, Cache& cache, const HubSettings& settings, ProgressLog& progress);

}  // namespace stagecoach::hub
