#include "base/units.h"
#include "report/report.h"

#include <cmath>

namespace stagecoach {
namespace {

/// A change of less, in nats or as a share, is not worth another run.
bool is_clear_fall(double from, double to, double share) {
  constexpr double kLeastNats = 0.02;
  return from - to > std::max(kLeastNats, share * from);
}

std::string train_longer(const Report& report) {
  const std::string length = report.by_steps ? fmt::format("--steps {}", 2 * report.steps.size())
                                             : fmt::format("--epochs {}", 2 * std::llround(report.epochs()));
  // A rate that has fallen to its end would have to start again.
  const auto schedule = report.settings.find("--lr-schedule");
  return schedule != report.settings.end() && schedule->second != "constant" ? "Train again with " + length
                                                                             : "Go on with --resume " + length;
}

/// A single step's loss is mostly its batch's, so this compares the run's last two quarters. After the first epoch, a
/// falling loss may only be the examples learnt by heart.
std::string advice_without_validation(const Report& report) {
  constexpr size_t kLeastQuarter = 4;
  constexpr double kSteepFall = 0.1;
  const History& steps = report.steps;
  const size_t quarter = steps.size() / 4;
  if (quarter < kLeastQuarter || report.epochs() > 1) return "";
  const auto mean_before = [&](size_t end) {
    double sum = 0;
    for (size_t index = end - quarter; index < end; ++index) sum += steps[index].loss;
    return ratio(sum, quarter);
  };
  const double earlier = mean_before(steps.size() - quarter);
  const double last = mean_before(steps.size());
  if (!is_clear_fall(earlier, last, kSteepFall)) return "";
  return fmt::format(
      "The run may have ended too early: the loss was still falling, by {:.0f}% in its last quarter. {}.",
      100 * (1 - last / earlier), train_longer(report));
}

/// That of a step's validation, if it has one.
std::optional<double> validation_accuracy(const Report& report, size_t step) {
  const auto record = std::ranges::find(report.steps, step, &StepRecord::step);
  if (record == report.steps.end()) return std::nullopt;
  const auto metric = std::ranges::find(record->validation_metrics, "accuracy", &Metric::name);
  return metric == record->validation_metrics.end() ? std::nullopt : std::optional(metric->value);
}

}  // namespace

std::string length_advice(const Report& report) {
  constexpr double kClearChange = 0.02;
  // A loss from rewards has no scale that a change could be judged by.
  if (!report.finished || report.sample_kind == "prompt") return "";
  const ValidationLosses losses = report.validation_losses();
  if (losses.size() < 2) return advice_without_validation(report);

  const auto [best_step, best] = std::ranges::min(losses, {}, [](const auto& point) { return point.second; });
  const auto [last_step, last] = losses.back();
  if (best_step == 0) {
    return "The validation loss never fell below its start. Try a lower --lr, and check that the held-out data is of "
           "the same kind.";
  }
  if (!report.can_choose_best) return "";
  if (is_clear_fall(last, best, kClearChange)) {
    // A model that grows surer of its few mistakes has a rising loss, and is no worse for it.
    const std::optional<double> accuracy = validation_accuracy(report, last_step);
    if (report.kept_best || (accuracy && accuracy >= validation_accuracy(report, best_step))) return "";
    return fmt::format(
        "The run ended too late: the validation loss was least at step {}, and has risen by {:.0f}% since. Train again "
        "with --keep-best, and --patience to stop in time.",
        format_count(best_step), 100 * (last / best - 1));
  }
  auto earlier = losses.rbegin() + 1;
  while (earlier + 1 != losses.rend() && 4 * earlier->first > 3 * last_step) ++earlier;
  if (report.out_of_patience || !is_clear_fall(earlier->second, last, kClearChange)) return "";
  return fmt::format("The run ended too early: the validation loss was still falling, by {:.0f}% since step {}. {}.",
                     100 * (1 - last / earlier->second), format_count(earlier->first), train_longer(report));
}

}  // namespace stagecoach
