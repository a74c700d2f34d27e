#pragma once

#include <set>

#include "runtime/step_record.h"

// The steps' records in a snapshot. The latest are in steps.jsonl. The rest are in pieces whose lengths are the
// powers of two in their count, so a snapshot shares nearly all of them, by hard links, with the one before.

namespace stagecoach {

inline constexpr std::string_view kEarlierSteps = "earlier-steps";

/// In the order of their steps. A piece is named FIRST-LAST-CHECKSUM.jsonl.
std::set<fs::path> history_pieces(const fs::path& snapshot);

/// `previous` is the snapshot of the same run before it, or empty.
void write_snapshot_history(const fs::path& snapshot, const fs::path& previous, const History& history, size_t steps);

/// Leaves out the steps of a piece that is damaged. The snapshot before shares that piece, so it would be no help.
History read_snapshot_history(const fs::path& snapshot);

}  // namespace stagecoach
