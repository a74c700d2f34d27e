#include "runtime/decoding/sampling.h"

#include <doctest/doctest.h>

#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"

#include "base/error.h"
#include "base/random.h"
#include "kernels/cpu.h"
#include "kernels/log_sum.h"
#include "kernels/loss.h"

namespace stagecoach::test {
namespace {

TEST_CASE("the summary of some logits is the obvious one, and one that is not finite is refused at any place") {
  for_each_instruction_set([] {
    std::vector<float> logits;
    for (size_t count = 1; count < 40; ++count) {
      logits.push_back(static_cast<float>(40 * RandomKey(1).uniform(count) - 20));
      CHECK(summarize_logits(logits).largest == std::ranges::max(logits));
      CHECK(std::abs(summarize_logits(logits).log_sum - log_sum_exp(logits)) < 1e-6);
      for (const float damage : {NAN, HUGE_VALF, -HUGE_VALF}) {
        std::vector<float> damaged = logits;
        damaged[RandomKey(2).bits(count) % count] = damage;
        CHECK_THROWS_AS(choose_token(damaged, {}, 0), InputError);
      }
    }
  });
}

TEST_CASE("tokens are drawn in proportion to their probability") {
  const std::vector<float> logits{std::log(2.0F), std::log(4.0F), 0, std::log(3.0F)};
  const auto counts = [&](const Sampling& sampling, size_t draws) {
    std::vector<size_t> chosen(logits.size());
    for (size_t draw = 0; draw < draws; ++draw) {
      ++chosen.at(static_cast<size_t>(choose_token(logits, sampling, ratio(2 * draw + 1, 2 * draws))));
    }
    return chosen;
  };
  using Counts = std::vector<size_t>;
  CHECK(counts({}, 10) == Counts{0, 10, 0, 0});
  CHECK(counts({.temperature = 1e-300}, 10) == Counts{0, 10, 0, 0});
  CHECK(counts({.temperature = 1}, 100) == Counts{20, 40, 10, 30});
  CHECK(counts({.temperature = 0.5}, 30) == Counts{4, 16, 1, 9});
  CHECK(counts({.temperature = 1, .top_k = 2}, 70) == Counts{0, 40, 0, 30});
  CHECK(counts({.temperature = 1, .top_k = 99, .top_p = 0.75}, 90) == Counts{20, 40, 0, 30});
  CHECK_THROWS_AS(choose_token(std::vector{0.0F, std::nanf("")}, {}, 0), InputError);
}

}  // namespace
}  // namespace stagecoach::test
