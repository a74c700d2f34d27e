#include "report/trace.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/publish.h"
#include "base/text_writer.h"
#include "base/units.h"
#include "comm/collectives.h"

namespace stagecoach {
namespace {

std::string track_json(const RankReport& rank) {
  return fmt::format(R"({{"ph": "M", "name": "process_name", "pid": {0}, "tid": {0}, "args": {{"name": {1}}}}})",
                     rank.rank, dump_json(fmt::format("rank {} on {}", rank.rank, rank.host)));
}

}  // namespace

std::string Trace::Event::json(size_t rank) const {
  const Action& action = span.action;
  const std::string place =
      optimizer ? "" : fmt::format(R"(, "stage": {}, "microbatch": {})", action.stage, action.microbatch);
  return fmt::format(R"({{"ph": "X", "name": "{}", "cat": "{}", "pid": {}, "tid": {}, "ts": {:.1f}, "dur": {:.1f}, )"
                     R"("args": {{"step": {}{}}}}})",
                     optimizer ? "optimizer" : to_string(action), optimizer ? 'O' : letter(action.kind), rank, rank,
                     1e6 * span.start, 1e6 * (span.end - span.start), step, place);
}

Trace::Trace(World& world, bool all_steps) : world_(world), offset_(clock_offset(world)), recording_(all_steps) {
  double start = steady_seconds();
  broadcast(world, start, {"the time"});
  offset_ -= start;
  if (recording_) events_.reserve(kMostTraceBytes / sizeof(Event));
}

void Trace::add_step(size_t step, std::span<const Span> actions, double optimizer_seconds) {
  latest_step_ = step;
  last_step_.clear();
  for (const Span& span : actions) last_step_.push_back({span.action, span.start + offset_, span.end + offset_});
  recording_ = recording_ && events_.size() + actions.size() < kMostTraceBytes / sizeof(Event);
  if (!recording_) return;
  for (const Span& span : last_step_) events_.push_back({step, span, false});
  const double now = steady_seconds() + offset_;
  events_.push_back({step, {{}, now - optimizer_seconds, now}, true});
}

void Trace::write(const Console& console, const fs::path& path, const std::vector<RankReport>& ranks) {
  // One rank's events at a time, so that rank 0's memory does not grow with the ranks.
  constexpr Purpose kPurpose{"the trace"};
  std::vector<size_t> counts;
  gather(world_, events_.size(), counts, kPurpose);
  if (!world_.is_root()) {
    return pass_bytes(world_, world_.rank(), 0, std::as_writable_bytes(std::span(events_)), kPurpose);
  }

  size_t last_whole_step = latest_step_;
  publish_file(path, [&](File& file) {
    TextWriter writer(file);
    writer.write(R"({"displayTimeUnit": "ms", "traceEvents": [)");
    for (size_t rank = 0; rank < world_.size(); ++rank) {
      events_.resize(counts[rank]);
      if (rank > 0) pass_bytes(world_, rank, 0, std::as_writable_bytes(std::span(events_)), kPurpose);
      writer.write((rank == 0 ? "\n" : ",\n") + track_json(ranks[rank]));
      for (const Event& event : events_) writer.write(",\n" + event.json(rank));
      last_whole_step = std::min(last_whole_step, events_.empty() ? 0 : events_.back().step);
    }
    writer.write("\n]}\n");
    writer.flush();
  });
  if (last_whole_step < latest_step_) {
    console.warn(fmt::format("--trace keeps {} of events a rank, so {} is whole only up to step {}.",
                             format_bytes(kMostTraceBytes), path.string(), last_whole_step));
  }
}

}  // namespace stagecoach
