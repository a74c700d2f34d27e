#include "base/units.h"
#include "train/report/report.h"
#include "train/report/table.h"

namespace stagecoach {
namespace {

std::string batching_text(const Report& report) {
  const DynamicBatchingReport& batching = report.batching;
  std::string text = fmt::format(
      "Batching report (--dynamic-batching {})\n"
      "  {} {} after {}, with {}\n"
      "  mean memory use {:.1f}% of the budget, memory efficiency {:.2f}, mean performance {:.1f}%\n",
      report.dynamic_batching, report.adapted, batching.current_batch_size, plural(batching.step_count, "step"),
      plural(batching.batch_size_changes, "change"), 100 * batching.avg_memory_usage, batching.memory_efficiency,
      100 * batching.avg_performance);
  if (batching.batch_size_changes == 0) return text;
  Table table({"after step", report.adapted, "reason"});
  for (const auto& [step, size, reason] : batching.history) {
    table.add({std::to_string(step), std::to_string(size), reason});
  }
  return text + table.text();
}

std::string checkpoint_text(const CheckpointReport& checkpoints) {
  const std::string heading = fmt::format("Checkpoint report (--checkpoint-activations {})\n", checkpoints.policy);
  if (checkpoints.recomputations == 0) {
    return heading + fmt::format("  nothing was recomputed: the blocks kept all {} of their activations\n",
                                 format_bytes(checkpoints.memory_bytes));
  }
  Table table({"rank", "layer", "kept", "saved", "recomputed", "cost"});
  for (const auto& [rank, name, ledger] : checkpoints.segments) {
    table.add({std::to_string(rank), name, format_bytes(ledger.peak.kept),
               format_bytes(ledger.peak.full - ledger.peak.kept), format_count(ledger.recomputations),
               format_duration(ledger.recompute_seconds)});
  }
  return heading +
         fmt::format("  kept {} of {}, saving {:.1f}%, for {} in {}\n", format_bytes(checkpoints.memory_bytes),
                     format_bytes(checkpoints.full_memory_bytes), 100 * checkpoints.memory_savings(),
                     plural(checkpoints.recomputations, "recomputation"),
                     format_duration(checkpoints.recompute_seconds)) +
         table.text();
}

std::string ranks_text(const Report& report) {
  Table table({"rank", "host", "threads", "peak memory", "planned", "budget", "in flight", "compute", "waiting",
               "optimizer", "sent"});
  for (const RankReport& rank : report.ranks) {
    const RankFigures& measured = rank.measured;
    table.add({std::to_string(rank.rank), rank.host, std::to_string(rank.threads),
               format_bytes(measured.peak_rss_bytes), format_bytes(rank.planned.total()),
               format_bytes(rank.budget_bytes), fmt::format("{:.3g}", measured.peak_in_flight),
               format_duration(measured.compute_seconds), format_duration(measured.wait_seconds),
               format_duration(measured.optimizer_seconds), format_bytes(measured.sent_bytes)});
  }
  return "Ranks\n" + table.text();
}

}  // namespace

std::string report_text(const Report& report) {
  return fmt::format("\n{}\n{}\n{}\nSpeed: {} tokens/s, {:.1f} GFLOP/s\nWeights hash: {}\n", batching_text(report),
                     checkpoint_text(report.checkpointing), ranks_text(report),
                     format_count(static_cast<size_t>(report.tokens_per_second())), report.gflops(),
                     report.weights_hash);
}

}  // namespace stagecoach
