#pragma once

#include <span>

#include "schedules/schedule.h"

// Any schedule can run microbatches that are cut into *pieces*, each of which continues those before it (Seq1F1B, arXiv
// 2406.03488). Every stage runs a microbatch's forwards in order, and its backwards in reverse:
//
//   rank 0   F0 F1 F2 F3 .. B2 F4 B1 F5 B0 .. B5 B4 B3      two microbatches: pieces 0 to 2, and 3 to 5
//   rank 1   .. F0 F1 F2 B2 F3 B1 F4 B0 F5 B5 B4 B3 ..
//
// So a stage adds up the same gradients in the same order under every schedule that did so without them.

namespace stagecoach {

/// What to ask of a generator, for so many microbatches of up to so many pieces. Then set `Schedule::pieces`.
constexpr size_t places_for(size_t microbatches, size_t pieces) { return (microbatches + 1) * pieces - 1; }

/// How many microbatches a schedule without prefixes has room for.
inline size_t whole_microbatches(const Schedule& schedule) {
  return (schedule.microbatches() + 1) / schedule.pieces - 1;
}

/// A schedule whose microbatches are the pieces, numbered in order, of microbatches that have `counts` of them.
///
/// If `schedule.pieces` is 1, each action becomes a run of actions, so a stage holds whole microbatches as before.
/// Otherwise each action is for one piece, and a stage holds only `counts`' greatest, less one, more pieces than it
/// held microbatches. Throws a `ScheduleError` if the schedule has too little room.
Schedule with_pieces(const Schedule& schedule, std::span<const size_t> counts);

}  // namespace stagecoach
