#pragma once

#include "base/console.h"
#include "runtime/worker.h"
#include "snapshot/manifest.h"

namespace stagecoach {

// Resuming, with every rank taking part. A run's state, its history and the `ResumeCheck` are rank 0's.

/// That of the newest snapshot whose manifest is whole, or one with no recipe.
RunState newest_state(const fs::path& run);

/// Loads the newest whole snapshot into the worker, `state` and `history`, naming any that are damaged.
/// False if the run has no snapshot. Throws an `InputError` if none is whole, or if its recipe fails `check`.
bool resume_snapshot(World& world, const Console& console, const fs::path& run, const ResumeCheck& check,
                     Worker& worker, RunState& state, History& history);

/// Loads the snapshot of one step into the worker. Returns what is wrong with it, if anything: it may then be half
/// loaded.
std::string load_snapshot(World& world, const fs::path& run, size_t step, ResumeCheck check, Worker& worker);

}  // namespace stagecoach
