#include "data/split.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <set>

#include "base/random.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

std::multiset<std::vector<Token>> all_samples(const Dataset& data) {
  std::multiset<std::vector<Token>> samples;
  Sample sample;
  for (size_t index = 0; index < data.summary().samples; ++index) {
    data.read(index, sample);
    samples.insert(sample.labels);
  }
  return samples;
}

}  // namespace

TEST_CASE("a split loses no sample, and no held-out prompt is trained on") {
  const Scratch scratch;
  for (size_t seed = 0; seed < 12; ++seed) {
    const RandomKey key(seed);
    const bool examples = seed % 3 > 0;
    const bool copies = seed % 3 == 2;
    std::string text = "prompt,completion\n";
    for (size_t row = 0; row < 40; ++row) {
      text += fmt::format("{},{}\n", copies ? key.bits(row) % 15 : row, key.bits(row));
    }
    const auto open = [&] {
      return open_dataset({{scratch.write(examples ? "a.csv" : "a.txt", text)}, {}, 256, 24}, Threads(1));
    };
    const DataSplit split = split_dataset(open(), static_cast<double>(1 + seed), seed);
    const auto held = all_samples(*split.held_out);
    auto together = all_samples(*split.training);
    CHECK((copies ? held.size() >= 1 + seed : held.size() == 1 + seed));
    for (const std::vector<Token>& sample : held) CHECK(!together.contains(sample));
    CHECK(count_shared_prompts(*split.held_out, *split.training) == 0);
    CHECK(count_shared_prompts(*split.held_out, *open()) == (examples ? held.size() : 0));
    together.insert(held.begin(), held.end());
    CHECK(together == all_samples(*open()));
    CHECK(split.training->summary().targets + split.held_out->summary().targets == open()->summary().targets);
    CHECK(all_samples(*split_dataset(open(), static_cast<double>(1 + seed), seed).held_out) == held);
    CHECK(all_samples(*split_dataset(open(), 0.25, seed).held_out) !=
          all_samples(*split_dataset(open(), 0.25, seed + 1).held_out));
  }
}

TEST_CASE("preferences with one prompt stay on one side of a split") {
  const Scratch scratch;
  std::string text = "prompt,chosen,rejected\n";
  for (size_t row = 0; row < 30; ++row) text += fmt::format("q{},a{},b{}\n", row % 10, row, row);
  const DataSplit split = split_dataset(open_dataset({{scratch.write("a.csv", text)}, {}, 256, 24}, Threads(1)), 4, 0);
  CHECK(split.held_out->summary().samples == 6);
  CHECK(count_shared_prompts(*split.held_out, *split.training) == 0);
}

}  // namespace stagecoach::test
