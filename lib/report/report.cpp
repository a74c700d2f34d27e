#include "report/report.h"

#include <fmt/core.h>
#include <algorithm>

#include "base/units.h"

namespace stagecoach {
namespace {

template <typename Number>
Number sum_of(const History& steps, Number StepRecord::*figure) {
  Number sum = 0;
  for (const StepRecord& record : steps) sum += record.*figure;
  return sum;
}

}  // namespace

void CheckpointReport::add(SegmentReport segment) {
  memory_bytes += segment.ledger.peak.kept;
  full_memory_bytes += segment.ledger.peak.full;
  recomputations += segment.ledger.recomputations;
  recompute_seconds += segment.ledger.recompute_seconds;
  segments.push_back(std::move(segment));
}

double Report::tokens_per_second() const {
  std::vector<double> speeds;
  for (size_t index = steps.size() > 1 ? 1 : 0; index < steps.size(); ++index) {
    speeds.push_back(steps[index].tokens_per_second());
  }
  if (speeds.empty()) return 0;
  std::ranges::sort(speeds);
  return (speeds[(speeds.size() - 1) / 2] + speeds[speeds.size() / 2]) / 2;
}

size_t Report::memory_left_bytes() const {
  size_t least = ranks.empty() ? 0 : SIZE_MAX;
  for (const RankReport& rank : ranks) {
    least = std::min(least, rank.budget_bytes - std::min(rank.budget_bytes, rank.measured.peak_rss_bytes));
  }
  return least;
}

double Report::padding_avoided() const {
  size_t real = 0;
  size_t padded = 0;
  for (const StepRecord& record : steps) {
    real += record.tokens;
    padded += std::max(record.tokens, record.batch_size * longest_sequence);
  }
  return ratio(padded - real, real);
}

size_t Report::tokens() const { return sum_of(steps, &StepRecord::tokens); }

size_t Report::computed_tokens() const { return sum_of(steps, &StepRecord::computed_tokens); }

size_t Report::samples_trained() const { return sum_of(steps, &StepRecord::batch_size); }

double Report::step_seconds() const { return sum_of(steps, &StepRecord::seconds); }

Metrics Report::last_metrics() const {
  constexpr size_t kLastSteps = 10;
  const size_t count = std::min(kLastSteps, ceil_div(steps.size(), 4));
  Metrics means = steps.empty() ? Metrics() : steps.back().metrics;
  for (size_t index = 0; index < means.size(); ++index) {
    means[index].value = 0;
    for (size_t step = steps.size() - count; step < steps.size(); ++step) {
      means[index].value += ratio(steps[step].metrics.at(index).value, count);
    }
  }
  return means;
}

Metrics Report::validation_metrics() const {
  const auto last = std::find_if(steps.rbegin(), steps.rend(),
                                 [](const StepRecord& record) { return record.validation_loss.has_value(); });
  return last == steps.rend() ? Metrics() : last->validation_metrics;
}

std::string Report::epochs_text() const {
  const std::string passes = fmt::format("{:.3g}", epochs());
  return fmt::format("{} {} of {}", passes, passes == "1" ? "epoch" : "epochs", plural(samples, sample_kind));
}

}  // namespace stagecoach
