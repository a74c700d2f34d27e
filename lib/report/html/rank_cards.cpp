#include "report/html/rank_cards.h"

#include <limits>
#include <map>

#include "base/units.h"
#include "report/html/markup.h"
#include "schedules/drawing.h"

namespace stagecoach {
namespace {

/// In milliseconds from its first action. It has no length if this launch ran no step.
Timeline last_step_timeline(const Report& report) {
  double origin = std::numeric_limits<double>::infinity();
  for (const RankReport& rank : report.ranks) {
    if (!rank.last_step.empty()) origin = std::min(origin, rank.last_step.front().start);
  }
  Timeline timeline;
  for (const RankReport& rank : report.ranks) {
    std::vector<Span>& spans = timeline.spans.emplace_back();
    for (const auto& [action, start, end] : rank.last_step) {
      spans.push_back({action, 1e3 * (start - origin), 1e3 * (end - origin)});
      timeline.makespan = std::max(timeline.makespan, spans.back().end);
    }
  }
  return timeline;
}

}  // namespace

std::string memory_card(const Report& report) {
  std::string rows;
  for (const RankReport& rank : report.ranks) {
    const size_t peak = rank.measured.peak_rss_bytes;
    const double used = ratio(peak, rank.budget_bytes);
    rows += row({std::to_string(rank.rank), rank.host, rank.holds, format_bytes(rank.planned.total()),
                 format_bytes(peak), format_bytes(rank.budget_bytes), fmt::format("{:.1f}%", 100 * used)},
                bar({{used, used > 1 ? kRed : kBlue}}, ratio(rank.planned.total(), rank.budget_bytes)));
  }
  return card("Memory against the budget", key("peak", kBlue) + key("planned", kInk) + key("budget", kTrack),
              table({"rank", "host", "holds", "planned", "peak", "budget", "used", ""}, rows));
}

std::string checkpoint_card(const Report& report) {
  constexpr std::string_view kTitle = "Activation checkpoints";
  const CheckpointReport& checkpoints = report.checkpointing;
  if (checkpoints.recomputations == 0) {
    return card(kTitle, "",
                element("p", fmt::format("With --checkpoint-activations {}, this launch recomputed nothing: the blocks "
                                         "kept all {} of their activations.",
                                         checkpoints.policy, format_bytes(checkpoints.memory_bytes))));
  }
  std::map<size_t, CheckpointReport> by_rank;
  size_t most = 0;
  for (const SegmentReport& segment : checkpoints.segments) {
    by_rank[segment.rank].add(segment);
    most = std::max(most, by_rank[segment.rank].full_memory_bytes);
  }
  std::string rows;
  for (const auto& [rank, own] : by_rank) {
    const size_t saved = own.full_memory_bytes - own.memory_bytes;
    rows += row({std::to_string(rank), format_bytes(own.memory_bytes), format_bytes(saved),
                 format_count(own.recomputations), format_duration(own.recompute_seconds)},
                bar({{ratio(own.memory_bytes, most), kBlue}, {ratio(saved, most), kGreen}}));
  }
  const std::string summary =
      fmt::format("With --checkpoint-activations {}, the blocks kept {} of {}, saving {:.1f}%, for {} in {}.",
                  checkpoints.policy, format_bytes(checkpoints.memory_bytes),
                  format_bytes(checkpoints.full_memory_bytes), 100 * checkpoints.memory_savings(),
                  plural(checkpoints.recomputations, "recomputation"), format_duration(checkpoints.recompute_seconds));
  return card(kTitle, key("kept", kBlue) + key("saved", kGreen),
              element("p", summary) + table({"rank", "kept", "saved", "recomputations", "cost", ""}, rows));
}

std::string time_cards(const Report& report) {
  constexpr std::string_view kTitle = "Measured timeline";
  const Timeline timeline = last_step_timeline(report);
  if (timeline.makespan <= 0) return card(kTitle, "", element("p", "This launch ran no step, so it has no timeline."));

  std::string rows;
  for (const RankReport& rank : report.ranks) {
    const RankFigures& measured = rank.measured;
    const double total = measured.compute_seconds + measured.optimizer_seconds + measured.wait_seconds;
    rows += row({std::to_string(rank.rank), std::to_string(rank.threads), format_duration(measured.compute_seconds),
                 format_duration(measured.optimizer_seconds), format_duration(measured.wait_seconds),
                 format_bytes(measured.sent_bytes), fmt::format("{:.3g}", measured.peak_in_flight)},
                bar({{ratio(measured.compute_seconds, total), kBlue},
                     {ratio(measured.optimizer_seconds, total), kPurple},
                     {ratio(measured.wait_seconds, total), kOrange}}));
  }
  return card(kTitle, "", draw_svg(timeline, "The last step, in milliseconds")) +
         card("Where this launch's time went",
              key("compute", kBlue) + key("optimizer", kPurple) + key("waiting", kOrange),
              table({"rank", "threads", "compute", "optimizer", "waiting", "sent", "most in flight", ""}, rows));
}

}  // namespace stagecoach
