#include <fmt/core.h>

#include <cctype>

#include "base/strings.h"
#include "base/units.h"
#include "report/html/chart.h"
#include "report/html/rank_cards.h"

namespace stagecoach {
namespace {

size_t last_step(const Report& report) { return report.steps.empty() ? 0 : report.steps.back().step; }

std::string title_of(const Metric& metric) {
  std::string title = metric.label();
  title.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(title.front())));
  return title;
}

std::string heading(const Report& report) {
  std::vector<std::string> facts{
      report.running_to
          ? fmt::format("Running, at step {} of {}", format_count(last_step(report)), format_count(*report.running_to))
          : fmt::format("{} after {}", report.finished ? "Finished" : "Stopped", plural(last_step(report), "step")),
      fmt::format("{}, the longest of {}", report.epochs_text(), plural(report.longest_sequence, "token")),
      plural(report.parameters, "parameter")};
  if (report.lora_rank > 0) {
    facts.push_back(
        fmt::format("LoRA of rank {} ({} trained)", report.lora_rank, format_count(report.trained_parameters)));
  }
  facts.push_back(fmt::format(
      "{}{}{}, in {}", report.schedule, report.ranks.empty() ? "" : " on " + plural(report.ranks.size(), "rank"),
      report.replicas > 1 ? " in " + plural(report.replicas, "replica") : "", report.precision));
  if (report.kept_best) facts.push_back("the model is that of step " + format_count(report.best_step.value_or(0)));
  const std::string advice = length_advice(report);
  return fmt::format("<header>{}{}{}</header>\n", element("small", "Stagecoach training report"),
                     element("h1", report.model),
                     element("p", join(facts, " · ")) + (advice.empty() ? "" : element("p", advice)));
}

std::string headlines(const Report& report) {
  std::string html;
  if (!report.steps.empty()) {
    html += tile("Loss", fmt::format("{:.4f}", report.steps.back().loss),
                 fmt::format("from {:.4f} at step 1", report.steps.front().loss));
  }
  if (const auto losses = report.validation_losses(); !losses.empty()) {
    const auto best = std::ranges::min(losses, {}, [](const auto& point) { return point.second; });
    html += tile("Validation loss", fmt::format("{:.4f}", losses.back().second),
                 fmt::format("best {:.4f}, at step {}", best.second, format_count(best.first)));
  }
  for (const Metric& metric : report.validation_metrics()) {
    html += tile("Validation " + metric.label(), metric.shown(), "in the last validation");
  }
  for (const Metric& metric : report.last_metrics()) {
    html += tile(title_of(metric), metric.shown(), "in the last steps");
  }
  html += tile("Tokens a second", format_count(static_cast<size_t>(report.tokens_per_second())),
               fmt::format("{:.1f} {}s a second, {:.1f} GFLOP/s", report.samples_per_second(), report.sample_kind,
                           report.gflops()));

  html += tile(
      "Elapsed", format_duration(report.elapsed_seconds),
      fmt::format("{} in steps, for {}", format_duration(report.step_seconds()), plural(report.tokens(), "token")) +
          (report.computed_tokens() < report.tokens()
               ? fmt::format(", of which {} were computed", format_count(report.computed_tokens()))
               : ""));
  if (!report.ranks.empty()) {
    const RankReport& fullest = *std::ranges::max_element(report.ranks, {}, [](const RankReport& rank) {
      return ratio(rank.measured.peak_rss_bytes, rank.budget_bytes);
    });
    html += tile("Fullest rank", format_bytes(fullest.measured.peak_rss_bytes),
                 fmt::format("of {}, on rank {}", format_bytes(fullest.budget_bytes), fullest.rank));
  }
  return fmt::format("<div class=\"tiles\">\n{}</div>\n", html);
}

std::string charts(const Report& report) {
  const size_t last = last_step(report);
  const auto curve_of = [&](const auto& value) {
    Curve curve(last);
    for (const StepRecord& record : report.steps) {
      curve.add(record.step, static_cast<double>(std::invoke(value, record)));
    }
    return curve;
  };
  const auto simple_chart = [&](std::string_view title, std::string_view colour, const auto& value) {
    return draw_chart({title, last, {{title, colour, curve_of(value)}}});
  };
  Curve validation(last);
  for (const auto& [step, loss] : report.validation_losses()) validation.add(step, loss);

  const Chart loss{"Loss",
                   last,
                   {{"training", kBlue, curve_of(&StepRecord::loss)}, {"validation", kOrange, validation}},
                   Chart::Axis::kFitted,
                   true};
  const Chart batching{"Batch size against memory",
                       last,
                       {{"batch", kBlue, curve_of(&StepRecord::batch_size)},
                        {"microbatch", kGreen, curve_of(&StepRecord::microbatch_size)},
                        {"budget used", kOrange, curve_of(&StepRecord::memory_usage), true}},
                       Chart::Axis::kCounts};
  std::string own;
  const Metrics held_out = report.validation_metrics();
  for (size_t index = 0; index < held_out.size(); ++index) {
    const std::string title = "Validation " + held_out[index].label();
    Curve curve(last);
    for (const StepRecord& record : report.steps) {
      if (index < record.validation_metrics.size()) curve.add(record.step, record.validation_metrics[index].value);
    }
    own += draw_chart({title, last, {{title, kOrange, curve}}, Chart::Axis::kFitted});
  }
  const Metrics metrics = report.last_metrics();
  for (size_t index = 0; index < metrics.size(); ++index) {
    const std::string title = title_of(metrics[index]);
    const Curve curve = curve_of([&](const StepRecord& record) { return record.metrics.at(index).value; });
    own += draw_chart({title, last, {{title, kBlue, curve}}, Chart::Axis::kFitted});
  }
  return draw_chart(loss) + own + simple_chart("Learning rate", kPurple, &StepRecord::learning_rate) +
         simple_chart("Gradient norm, before the clip", kRed, &StepRecord::grad_norm) +
         simple_chart("Speed, in tokens a second", kGreen, &StepRecord::tokens_per_second) + draw_chart(batching);
}

std::string batching_card(const Report& report) {
  constexpr size_t kMostChanges = 50;
  const DynamicBatchingReport& batching = report.batching;
  if (batching.batch_size_changes == 0) return "";
  const auto shown = std::span(batching.history).last(std::min(batching.history.size(), kMostChanges));
  std::string rows;
  for (const auto& [step, size, reason] : shown) rows += row({format_count(step), format_count(size), reason});
  const std::string summary =
      fmt::format("With --dynamic-batching {}, the {} ended at {} after {}.{}", report.dynamic_batching, report.adapted,
                  batching.current_batch_size, plural(batching.batch_size_changes, "change"),
                  shown.size() < batching.history.size() ? fmt::format(" These are the last {}.", shown.size()) : "");
  return card("Dynamic batching", "", element("p", summary) + table({"after step", report.adapted, "reason"}, rows));
}

std::string answers_card(const Report& report) {
  std::string rows;
  for (const auto& [prompt, output, reward] : report.answers) {
    rows += row({fmt::format("{:g}", reward), prompt, output});
  }
  return rows.empty() ? "" : card("Answers of the last step", "", table({"reward", "prompt", "answer"}, rows));
}

std::string settings_card(const Report& report) {
  std::string rows;
  for (const auto& [flag, value] : report.settings) rows += row({flag, value});
  return rows.empty() ? "" : card("Settings", "", table({"option", "value"}, rows));
}

std::string command_card(const Report& report) {
  return card("Repeat this run", "",
              element("pre", report.command) +
                  element("p", fmt::format("{}Stagecoach {} · {} · OpenBLAS kernel {}",
                                           report.running_to ? "" : "Weights hash " + report.weights_hash + " · ",
                                           report.version, report.cpu, report.blas_kernel)));
}

}  // namespace

void write_html_report(const Report& report, File& file) {
  file.append(page_start(report.model + " · Stagecoach", report.running_to ? kPageRefreshSeconds : 0));
  for (const auto part : {heading, headlines, charts, answers_card, batching_card}) file.append(part(report));
  for (const auto part : {memory_card, checkpoint_card, time_cards}) {
    if (!report.running_to) file.append(part(report));
  }
  for (const auto part : {settings_card, command_card}) file.append(part(report));
  file.append(kPageEnd);
}

}  // namespace stagecoach
