#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "schedules/retiming.h"
#include "schedules/schedule.h"

// Each generator gives a valid schedule for any counts from 1 up, and throws ScheduleError for a count of 0 or for
// more than kMostStageMicrobatches. On every stage each kind of action comes in ascending microbatch order, so all
// of them add up the same gradients in the same order. Below, p is the number of ranks.
//
// The designs are those of arXiv 1811.06965 (gpipe), 2104.04473 (1f1b, interleaved), 2401.10241 (zb-h1, zb-v),
// 2405.15362 (v-half) and 2211.05953 (breadth-first).

namespace stagecoach {

/// The limit on stages times microbatches, at which a schedule holds up to 12 million actions.
inline constexpr size_t kMostStageMicrobatches = size_t{1} << 22;

/// Every forward, then every backward: a rank holds all the microbatches at once.
///
///   rank 0   F0 F1 F2 .. .. B0 B1 B2
///   rank 1   .. F0 F1 F2 B0 B1 B2 ..
Schedule gpipe(size_t ranks, size_t microbatches);

/// One forward, one backward: rank r holds at most p - r microbatches at once.
///
///   rank 0   F0 F1 .. B0 F2 B1 .. B2
///   rank 1   .. F0 B0 F1 B1 F2 B2 ..
Schedule one_f_one_b(size_t ranks, size_t microbatches);

/// 1F1B over `chunks` stages a rank, stage s on rank s mod p. The idle time is 1F1B's over `chunks`, and a rank
/// holds at most p + (p - 1) / chunks microbatches.
Schedule interleaved(size_t ranks, size_t microbatches, size_t chunks);

/// `interleaved`, but up to 4p microbatches go through a stage before any goes through the rank's next. So a stage's
/// gradients are done long before the step is, and its weights are first needed long after the step starts, which
/// hides the replicas' exchange of them. A rank holds at most 5p microbatches.
///
///   rank 0   0F0 0F1 0F2 1F0 1B0 1F1 1B1 1F2 1B2 0B0 0B1 0B2
Schedule breadth_first(size_t ranks, size_t microbatches, size_t chunks);

/// 1F1B with the backward in halves, where rank r runs each W r microbatches late. A rank holds at most p.
///
///   rank 0   F0 F1 .. I0 W0 I1 W1
///   rank 1   .. F0 I0 F1 I1 W0 W1
Schedule zb_h1(size_t ranks, size_t microbatches);

/// Rank r holds stages r and 2p - 1 - r, and at most p microbatches. When F, I and W take equal times and there are
/// 2p - 1 microbatches or more, no rank idles between its first action and its last.
Schedule zb_v(size_t ranks, size_t microbatches);

/// The placement of zb_v in about half the memory, p / 2 + 1 microbatches, with half the idle time of 1F1B.
Schedule v_half(size_t ranks, size_t microbatches);

/// For evaluation: every stage's forward of every microbatch, in waves. `placement` is each stage's rank. It has no
/// backwards, so it is not one to validate, simulate or train with.
Schedule forward_only(const std::vector<size_t>& placement, size_t microbatches);

/// gpipe, 1f1b, interleaved, zb-h1, zb-v, v-half, breadth-first
std::vector<std::string> schedule_names();

/// These throw ScheduleError, listing the names, for any other. Only `interleaved` and `breadth-first` read `chunks`.
bool has_chunks(std::string_view name);
size_t stages_per_rank(std::string_view name, size_t chunks);
Schedule make_schedule(std::string_view name, size_t ranks, size_t microbatches, size_t chunks = 2);

}  // namespace stagecoach
