#include "base/units.h"
#include "report/report.h"

namespace stagecoach {
namespace {

constexpr std::string_view kTrainLonger = "Run the same command with --resume and more --epochs or --steps";

/// A single step's loss is mostly its batch's, so this compares the run's last two quarters.
std::string advice_without_validation(const History& steps) {
  constexpr size_t kLeastQuarter = 4;
  constexpr double kSteepFall = 0.1;
  const size_t quarter = steps.size() / 4;
  if (quarter < kLeastQuarter) return "";
  const auto sum_before = [&](size_t end) {
    double sum = 0;
    for (size_t index = end - quarter; index < end; ++index) sum += steps[index].loss;
    return sum;
  };
  const double fall = 1 - ratio(sum_before(steps.size()), sum_before(steps.size() - quarter));
  if (fall < kSteepFall) return "";
  return fmt::format(
      "The run may have ended too early: the loss was still falling, by {:.0f}% in its last quarter. {}. "
      "Only --val-split or --val-data can tell learning from memorizing.",
      100 * fall, kTrainLonger);
}

}  // namespace

std::string length_advice(const Report& report) {
  constexpr double kClearChange = 0.02;
  if (!report.finished) return "";
  const ValidationLosses losses = report.validation_losses();
  if (losses.size() < 2) return advice_without_validation(report.steps);
  const auto by_loss = [](const auto& point) { return point.second; };
  const auto [best_step, best] = std::ranges::min(losses, {}, by_loss);
  const auto [last_step, last] = losses.back();
  if (best_step == 0) {
    return "The validation loss never fell below its start. Try a lower --lr, and check that the held-out data is of "
           "the same kind.";
  }
  if (last > best * (1 + kClearChange)) {
    if (report.kept_best) return "";
    return fmt::format(
        "The run ended too late: the validation loss was least at step {}, and has risen by {:.0f}% since. Train "
        "again with --keep-best, and --patience to stop in time.",
        format_count(best_step), 100 * (last / best - 1));
  }
  auto earlier = losses.rbegin() + 1;
  while (earlier + 1 != losses.rend() && 4 * earlier->first > 3 * last_step) ++earlier;
  if (report.out_of_patience || last > earlier->second * (1 - kClearChange)) return "";
  return fmt::format("The run ended too early: the validation loss was still falling, by {:.0f}% since step {}. {}.",
                     100 * (1 - last / earlier->second), format_count(earlier->first), kTrainLonger);
}

}  // namespace stagecoach
