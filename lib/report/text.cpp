#include <nlohmann/json.hpp>
#include <numeric>

#include "base/json.h"
#include "base/terminal.h"
#include "base/units.h"
#include "report/report.h"
#include "report/table.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

/// "16", or "9 to 16".
std::string range_of(const History& steps, size_t StepRecord::*field) {
  const auto [least, most] = std::ranges::minmax(steps, {}, field);
  return format_count(least.*field) + (most.*field > least.*field ? " to " + format_count(most.*field) : "");
}

std::string answers_text(const std::vector<ShownAnswer>& answers) {
  constexpr size_t kShownBytes = 160;
  std::string text = "Some answers of the last step\n";
  for (size_t index = 0; index < answers.size(); ++index) {
    const auto& [prompt, output, reward] = answers[index];
    // A prompt's start is mostly its template's.
    const size_t start = character_start(prompt, prompt.size() - std::min(prompt.size(), kShownBytes));
    if (index == 0 || prompt != answers[index - 1].prompt) {
      text += fmt::format("  to {}{}\n", start > 0 ? "..." : "", dump_json(prompt.substr(start)));
    }
    text += fmt::format("    reward {:g}: {:.{}}\n", reward, dump_json(output), kShownBytes);
  }
  return printable(text) + "\n";
}

std::string batching_text(const Report& report) {
  const DynamicBatchingReport& batching = report.batching;
  const double avoided = report.padding_avoided();
  const size_t largest = report.largest_microbatch;
  std::string text = fmt::format(
      "Batching report (--dynamic-batching {})\n"
      "  sizes: batches of {} {}s and {} tokens, in microbatches of {}, with {} in {}\n"
      "  padding: none{}\n"
      "  memory: {} of the budget was left on the tightest rank; {}\n"
      "  performance: on average the ranks computed for {:.1f}% of a step\n",
      report.dynamic_batching, range_of(report.steps, &StepRecord::batch_size), report.sample_kind,
      range_of(report.steps, &StepRecord::tokens), range_of(report.steps, &StepRecord::microbatch_size),
      plural(batching.batch_size_changes, "change"), plural(batching.step_count, "step"),
      avoided > 0 ? fmt::format(", where padding to the longest sequence would add {:.0f}%", 100 * avoided) : "",
      format_bytes(report.memory_left_bytes()),
      largest > report.steps.back().microbatch_size ? fmt::format("microbatches of up to {} would fit", largest)
                                                    : "the microbatches are as large as it and the batch allow",
      100 * batching.avg_performance);
  if (report.computed_tokens() < report.tokens()) {
    text += fmt::format("  shared prefixes: {} of the {} were computed\n", format_count(report.computed_tokens()),
                        plural(report.tokens(), "token"));
  }
  if (batching.batch_size_changes == 0) return text;
  Table table({"after step", report.adapted, "reason"});
  for (const auto& [step, size, reason] : batching.history) {
    table.add({std::to_string(step), std::to_string(size), reason});
  }
  return text + table.text();
}

std::string brief(double seconds) {
  return seconds < 1 ? fmt::format("{:.1f} ms", 1e3 * seconds) : format_duration(seconds);
}

std::string queues_text(const Report& report) {
  Table table({"rank", "forward: deepest", "mean wait", "backward: deepest", "mean wait"});
  for (const RankReport& rank : report.ranks) {
    const QueueFigures& forward = rank.measured.forward_queues;
    const QueueFigures& backward = rank.measured.backward_queues;
    table.add({std::to_string(rank.rank), std::to_string(forward.peak_depth), brief(forward.mean_wait_seconds()),
               std::to_string(backward.peak_depth), brief(backward.mean_wait_seconds())});
  }
  return "Queues of microbatches\n" + table.text();
}

std::string checkpoint_text(const CheckpointReport& checkpoints) {
  const std::string heading = fmt::format("Checkpoint report (--checkpoint-activations {})\n", checkpoints.policy);
  if (checkpoints.recomputations == 0) {
    return heading +
           fmt::format("  nothing was recomputed to save memory: the blocks kept all {} of their activations\n",
                       format_bytes(checkpoints.memory_bytes));
  }
  Table table({"rank", "layer", "kept", "saved", "held for", "recomputed", "cost"});
  for (const auto& [rank, name, ledger] : checkpoints.segments) {
    table.add({std::to_string(rank), name, format_bytes(ledger.peak.kept),
               format_bytes(ledger.peak.full - ledger.peak.kept), brief(ledger.mean_held_seconds()),
               format_count(ledger.recomputations), format_duration(ledger.recompute_seconds)});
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

std::string experts_text(const Report& report) {
  Table table({"block", "least", "most", "idle experts"});
  for (const auto& [block, tokens] : report.experts) {
    const double even = ratio(std::accumulate(tokens.begin(), tokens.end(), size_t{0}), tokens.size());
    const auto [least, most] = std::ranges::minmax(tokens);
    table.add({std::to_string(block), fmt::format("{:.2f}", ratio(least, even)),
               fmt::format("{:.2f}", ratio(most, even)),
               fmt::format("{} of {}", std::ranges::count(tokens, 0), tokens.size())});
  }
  return "Experts' load, where 1 is an even share of the tokens\n" + table.text() + "\n";
}

/// `first` and `last` are (step, loss), and step 0 is before training.
std::string loss_line(std::string_view name, std::pair<size_t, double> first, std::pair<size_t, double> last) {
  const auto at = [](std::pair<size_t, double> point) {
    const auto [step, loss] = point;
    return fmt::format("{:.4f} {}", loss, step == 0 ? "before training" : "at step " + format_count(step));
  };
  return fmt::format("{}: {}{}\n", name, at(first), last.first > first.first ? ", " + at(last) : "");
}

}  // namespace

std::string report_text(const Report& report) {
  std::string text = "\n";
  // A launch of a finished run takes no step, and so measures nothing.
  if (report.ranks.front().measured.compute_seconds > 0 && !report.steps.empty()) {
    text += fmt::format("{}\n{}\n{}\n{}\n", batching_text(report), checkpoint_text(report.checkpointing),
                        queues_text(report), ranks_text(report));
    if (!report.experts.empty()) text += experts_text(report);
  }
  if (!report.answers.empty()) text += answers_text(report.answers);
  if (const History& steps = report.steps; !steps.empty()) {
    text += loss_line("Loss", {steps.front().step, steps.front().loss}, {steps.back().step, steps.back().loss});
  }
  if (const auto losses = report.validation_losses(); !losses.empty()) {
    text += loss_line("Validation loss", losses.front(), losses.back());
    const auto best = std::ranges::min(losses, {}, [](const auto& point) { return point.second; });
    if (best != losses.back()) text += loss_line("Least validation loss", best, best);
  }
  if (const Metrics metrics = report.validation_metrics(); !metrics.empty()) {
    text += fmt::format("In the last validation: {}\n", describe_metrics(metrics));
  }
  if (const Metrics metrics = report.last_metrics(); !metrics.empty()) {
    text += fmt::format("In the last steps: {}\n", describe_metrics(metrics));
  }
  text += fmt::format("Speed: {} tokens/s, {:.1f} GFLOP/s, {:.1f} {}s/s\n",
                      format_count(static_cast<size_t>(report.tokens_per_second())), report.gflops(),
                      report.samples_per_second(), report.sample_kind);
  text += fmt::format("Elapsed: {}, of which {} in training steps; {}\nWeights hash: {}\n",
                      format_duration(report.elapsed_seconds), format_duration(report.step_seconds()),
                      report.epochs_text(), report.weights_hash);
  const std::string advice = length_advice(report);
  return advice.empty() ? text : text + advice + "\n";
}

}  // namespace stagecoach
