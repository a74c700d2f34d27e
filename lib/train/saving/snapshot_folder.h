#pragma once

#include <optional>
#include <vector>

#include "base/file.h"

// Where a run's snapshots lie. One gets its name only when it is whole and synced, and loses it before it is removed.

namespace stagecoach {

fs::path snapshot_path(const fs::path& run, size_t step);

/// Newest first.
std::vector<fs::path> list_snapshots(const fs::path& run);

/// Makes a folder to put a snapshot together in. Its name is never used twice: an NFS client remembers a name
/// after a rename, and would write into the snapshot before.
fs::path start_snapshot(const fs::path& run);
/// Gives that folder its name.
void commit_snapshot(const fs::path& draft, size_t step);
/// Removes all but the newest `keep`, and that of `best_step`.
void prune_snapshots(const fs::path& run, size_t keep, std::optional<size_t> best_step = {});
/// Removes the snapshots that an earlier launch was writing or removing when it ended.
void remove_unfinished_snapshots(const fs::path& run);

/// Renames a damaged snapshot, so that it is neither tried again nor counted as one to keep. Returns its new name.
fs::path set_aside(const fs::path& snapshot);

}  // namespace stagecoach
