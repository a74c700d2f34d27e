#pragma once

#include "base/console.h"
#include "comm/world.h"
#include "report/report.h"

namespace stagecoach {

/// What a rank may keep for `--trace`: its actions from the start of the launch until this is full.
inline constexpr size_t kMostTraceBytes = 2 * kMiB;

/// What this rank really did, step after step, on rank 0's clock. Every rank makes one.
class Trace {
 public:
  /// Without `all_steps`, only the last step is kept.
  Trace(World& world, bool all_steps);

  /// `actions` are in `steady_seconds`. The optimizer has just ended.
  void add_step(size_t step, std::span<const Span> actions, double optimizer_seconds);
  const std::vector<Span>& last_step() const { return last_step_; }

  /// Rank 0 writes all the ranks' tracks in Chrome's trace format, which Perfetto opens, and warns if some are cut.
  void write(const Console& console, const fs::path& path, const std::vector<RankReport>& ranks);

 private:
  struct Event {
    size_t step;
    Span span;
    bool optimizer;

    std::string json(size_t rank) const;
  };

  World& world_;
  /// What turns this rank's `steady_seconds` into seconds since the trace began.
  double offset_;
  bool recording_;
  size_t latest_step_ = 0;
  std::vector<Event> events_;
  std::vector<Span> last_step_;
};

}  // namespace stagecoach
