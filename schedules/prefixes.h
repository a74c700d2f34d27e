#pragma once

#include "schedules/schedule.h"

// Any schedule can share prefixes. Their forwards go before all of its actions, and their backwards after:
//
//   rank 0   F2 F0 F1 .. B0 .. B1 .. B2      microbatch 2 is the prefix
//   rank 1   .. F2 F0 B0 F1 B1 B2 ..
//
// So a stage adds up the same gradients in the same order under every schedule that did so without them.

namespace stagecoach {

/// The forwards, or the backwards in reverse, of `count` prefixes that are numbered from `first`. `placement` is each
/// stage's rank. These are parts of a schedule, and not ones to validate.
Schedule prefix_forwards(const std::vector<size_t>& placement, size_t first, size_t count);
Schedule prefix_backwards(const std::vector<size_t>& placement, size_t first, size_t count);

/// Puts those around a valid schedule that has no prefixes yet.
Schedule with_prefixes(const Schedule& schedule, size_t count);

}  // namespace stagecoach
