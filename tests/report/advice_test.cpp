#include <doctest/doctest.h>

#include <array>

#include "report/report.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

/// A finished run of one epoch, with these losses at its quarters, for training and perhaps for validation.
Report run_with(const std::array<double, 4>& losses, bool validated) {
  Report report;
  report.finished = true;
  report.samples = 40;
  report.settings["--lr-schedule"] = "linear";
  for (size_t step = 1; step <= report.samples; ++step) {
    StepRecord& record =
        report.steps.emplace_back(StepRecord{.step = step, .loss = losses.at((step - 1) / 10), .batch_size = 1});
    if (validated && step % 10 == 0) record.validation_loss = record.loss;
  }
  return report;
}

TEST_CASE("advice is given only where another run would gain something") {
  for (const bool validated : {false, true}) {
    CHECK(length_advice(run_with({1, 0.1, 0.002, 0.0002}, validated)).empty());
    Report falling = run_with({4, 3, 2, 1}, validated);
    CHECK(contains(length_advice(falling), "Train again with --epochs 2."));
    falling.settings["--lr-schedule"] = "constant";
    falling.by_steps = true;
    CHECK(contains(length_advice(falling), "Go on with --resume --steps 80."));
    // A falling training loss may then be the examples learnt by heart.
    falling.samples = 10;
    CHECK(length_advice(falling).empty() == !validated);
  }

  CHECK(length_advice(run_with({1, 0.001, 0.002, 0.004}, true)).empty());
  Report risen = run_with({1, 0.3, 0.4, 0.5}, true);
  CHECK(contains(length_advice(risen), "too late"));
  SUBCASE("the accuracy is no lower") {
    risen.steps[19].validation_metrics = risen.steps[39].validation_metrics = {{"accuracy", 0.9}};
  }
  SUBCASE("the validation set is tiny") { risen.can_choose_best = false; }
  CHECK(length_advice(risen).empty());
}

}  // namespace
}  // namespace stagecoach::test
