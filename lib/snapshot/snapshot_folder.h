#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/draft.h"

// Where a run's snapshots lie. One gets its manifest only when it is whole and synced, and loses it before the rest
// goes.

namespace stagecoach {

fs::path snapshots_of(const fs::path& run);
fs::path snapshot_path(const fs::path& run, size_t step);

/// By its folder's name.
std::optional<size_t> step_of_snapshot(const fs::path& snapshot);
/// The file that holds one rank's tensors.
std::string part_name(size_t rank);

/// False for a folder that holds only what someone else put in a snapshot that is gone.
bool is_snapshot(const fs::path& folder);

/// Newest first.
std::vector<fs::path> list_snapshots(const fs::path& run);

/// A name to put a snapshot together under.
std::unique_ptr<Draft> draft_snapshot(const fs::path& run);

/// Gives `folder`, which is the draft or lies in it, its name. It does nothing if that step has a snapshot already.
void commit_snapshot(const Draft& draft, const fs::path& folder, const fs::path& run, size_t step);

/// Removes all but the newest `keep`, and that of `best_step`. Files that someone else put in them stay.
void prune_snapshots(const fs::path& run, size_t keep, std::optional<size_t> best_step = {});
/// Removes the snapshots that an earlier launch was writing or removing when it ended.
void remove_unfinished_snapshots(const fs::path& run);

/// Renames a damaged snapshot, so that it is neither tried again nor counted as one to keep. Returns its new name.
fs::path set_aside(const fs::path& snapshot);

/// Says that the snapshot of a run's best step is lost because of `problem`, and how to get the newest weights.
std::string lost_best_message(const fs::path& run, size_t best_step, std::string_view problem);

}  // namespace stagecoach
