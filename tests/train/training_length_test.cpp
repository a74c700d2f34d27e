#include "train/training_length.h"

#include <doctest/doctest.h>

#include <csignal>

#include "base/signals.h"
#include "snapshot/timekeeper.h"
#include "support/tensors.h"
#include "train/stopping.h"

namespace stagecoach::test {
namespace {

constexpr size_t kSamples = 50;

/// Each step's rate, where an epoch's last batch may be short.
std::vector<double> rates_of(const Settings& settings, LearningRate rate, FunctionRef<size_t(size_t)> batch_size_at) {
  const TrainingLength length(settings.length, rate, kSamples, batch_size_at(0), settings.sizes.dynamic);
  std::vector<double> rates;
  for (Progress progress; !length.finished(progress);) {
    progress.position += std::min(batch_size_at(progress.step), kSamples - progress.position % kSamples);
    ++progress.step;
    CHECK_FALSE(length.overrun(progress));
    rates.push_back(length.learning_rate(progress));
  }
  return rates;
}

TEST_CASE("the rate warms up, then decays to its least on the last step") {
  const auto error = [](size_t steps, LearningRate rate, const std::vector<double>& expected) {
    Settings settings;
    settings.length.steps = steps;
    return relative_error(rates_of(settings, rate, [](size_t) { return size_t{20}; }), expected);
  };
  CHECK(error(5, {8, 2, 2, Decay::kConstant}, {4, 8, 8, 8, 8}) < 1e-12);
  CHECK(error(5, {8, 2, 2, Decay::kLinear}, {4, 8, 6, 4, 2}) < 1e-12);
  CHECK(error(5, {8, 2, 2, Decay::kCosine}, {4, 8, 6.5, 3.5, 2}) < 1e-12);
  CHECK(error(4, {8, 2, 0, Decay::kLinear}, {8, 6, 4, 2}) < 1e-12);
  CHECK(error(1, {8, 2, 0, Decay::kCosine}, {8}) < 1e-12);
  CHECK(error(2, {8, 2, 4, Decay::kCosine}, {2, 4}) < 1e-12);
}

TEST_CASE("a run of epochs counts each one's short last batch") {
  Settings settings;
  settings.length.epochs = 2;
  const LearningRate rate{6, 1, 0, Decay::kLinear};
  CHECK(relative_error(rates_of(settings, rate, [](size_t) { return size_t{20}; }), std::vector{6, 5, 4, 3, 2, 1}) <
        1e-12);
  const TrainingLength length(settings.length, rate, kSamples, 20, DynamicBatching::kOff);
  CHECK(length.total_steps({}, 20) == 6);
  CHECK(length.total_steps({2, 40}, 5) == 2 + 2 + 10);
  CHECK(length.overrun({7, 2 * kSamples + 1}));
}

TEST_CASE("however the batch size changes, the rate only falls after the warm-up, and ends with the run") {
  Settings settings;
  settings.sizes.dynamic = DynamicBatching::kGlobal;
  for (size_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    settings.length.epochs = 2 + seed % 2;
    const LearningRate rate{1, 0.125, seed % 4, Decay::kCosine};
    const std::vector<double> rates =
        rates_of(settings, rate, [&](size_t step) -> size_t { return 1 + RandomKey(seed).bits(step) % 30; });
    CHECK(std::ranges::is_sorted(std::span(rates).subspan(rate.warmup_steps), std::greater()));
    CHECK(std::ranges::max(rates) == rate.peak);
    CHECK(rates.back() == rate.least);
  }
}

TEST_CASE("a time limit leaves room for a step, a validation and the saves") {
  constexpr double kHour = 3600;
  Timekeeper unlimited({}, std::nullopt);
  unlimited.record_step(100 * kHour);
  CHECK_FALSE(unlimited.out_of_time());

  Timekeeper keeper({}, kHour);
  CHECK_FALSE(keeper.out_of_time());
  CHECK_FALSE(keeper.snapshot_due());
  SUBCASE("one quick step does not hide a slow one") { keeper.record_step(kHour), keeper.record_step(1); }
  SUBCASE("validation") { keeper.record_validation(kHour); }
  SUBCASE("a timed save") { keeper.record_save(kHour / 2); }
  SUBCASE("a save not yet timed") { keeper.expect_save_of(1024 * kGiB); }
  CHECK(keeper.out_of_time());
}

TEST_CASE("snapshots come each minute, or as often as 2% of the time allows") {
  Timekeeper keeper({}, std::nullopt);
  keeper.expect_save_of(1024 * kGiB);
  CHECK(keeper.snapshot_interval() == 60);
  keeper.record_save(0.1);
  CHECK(keeper.snapshot_interval() == 60);
  keeper.record_save(10);
  CHECK(keeper.snapshot_interval() == 500);
}

TEST_CASE("SIGUSR1 asks for a stop") {
  handle_signals();
  CHECK(signalled_stop() == StopCause::kNone);
  REQUIRE(std::raise(SIGUSR1) == 0);
  CHECK(signalled_stop() == StopCause::kUserSignal);
}

}  // namespace
}  // namespace stagecoach::test
