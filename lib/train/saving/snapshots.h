#pragma once

#include "base/console.h"
#include "report/step_record.h"
#include "train/saving/manifest.h"
#include "train/worker.h"

// Resuming, with every rank taking part. A run's state and history are rank 0's.

namespace stagecoach {

/// Loads the newest whole snapshot into the worker, `state` and `history`, naming any that are damaged.
/// False if the run has no snapshot. Throws an `InputError` if none is whole, or if its recipe is not `state`'s.
bool resume_snapshot(World& world, const Console& console, const Settings& settings, Worker& worker, RunState& state,
                     History& history);

/// Only for rank 0: the check of `resume_snapshot`, before any work.
void require_resumable(const Settings& settings, const RunState& state);

/// Loads the snapshot of one step into the worker. Returns what is wrong with it, if anything: it may then be half
/// loaded.
std::string load_snapshot(World& world, const fs::path& run, size_t step, Worker& worker, RunState state);

/// `settings`, with what a resume keeps of the run's start: its microbatch size unless one is given, its model's
/// commit, and how its files were read.
Settings with_saved_start(World& world, Settings settings);

}  // namespace stagecoach
