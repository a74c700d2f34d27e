#include "data/sampler.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>

#include "data/tree_survey.h"
#include "helpers.h"

namespace stagecoach::test {
namespace {

/// Sample i is the token i, `lengths[i]` times, and only its last position has a target.
class Numbered final : public Dataset {
 public:
  Numbered(std::vector<size_t> lengths, bool examples) : lengths_(std::move(lengths)) {
    summary_.samples = lengths_.size();
    summary_.longest_sample = *std::max_element(lengths_.begin(), lengths_.end());
    summary_.examples = examples;
  }

  const DataSummary& summary() const override { return summary_; }
  std::uint64_t fingerprint() const override { return lengths_.size(); }
  void read(size_t index, Sample& sample) const override {
    sample.tokens.assign(lengths_.at(index), static_cast<Token>(index));
    sample.labels.assign(lengths_.at(index), kNoTarget);
    sample.labels.back() = static_cast<Token>(index);
  }

 private:
  std::vector<size_t> lengths_;
  DataSummary summary_;
};

Ids samples_of(const Batch& batch) {
  Ids samples;
  for (size_t s = 0; s < batch.sequences(); ++s) samples.push_back(batch.tokens[batch.offsets[s]]);
  return samples;
}

Ids draw(const Dataset& dataset, std::uint64_t seed, size_t position, size_t count) {
  Batch batch;
  Sampler(dataset, true, seed).fill(position, count, 1, batch);
  return samples_of(batch);
}

TEST_CASE("unshuffled batches are in file order, and stop at the epoch's end") {
  const Numbered dataset(std::vector<size_t>(7, 2), false);
  Sampler sampler(dataset, false, 0);
  Batch batch;
  CHECK(batch.sequences() + batch.microbatches() == 0);
  sampler.fill(7, 5, 2, batch);
  CHECK(samples_of(batch) == Ids{0, 1, 2, 3, 4});
  CHECK(batch.offsets == std::vector<size_t>{0, 2, 4, 6, 8, 10});
  CHECK(batch.microbatch_starts == std::vector<size_t>{0, 2, 4, 5});
  CHECK(batch.targets() == 5);
  sampler.fill(12, 5, 3, batch);
  CHECK(batch.tokens == Ids{5, 5, 6, 6});
  CHECK(batch.microbatch_starts == std::vector<size_t>{0, 2});
  CHECK_THROWS_AS(sampler.fill(0, 5, 0, batch), Error);
}

TEST_CASE("each epoch is its own permutation, however it is cut into batches") {
  const Numbered dataset(std::vector<size_t>(50, 1), false);
  Ids every(50);
  std::iota(every.begin(), every.end(), 0);
  const Ids epoch = draw(dataset, 1, 0, 50);
  CHECK(epoch != every);
  CHECK(std::is_permutation(epoch.begin(), epoch.end(), every.begin(), every.end()));
  CHECK(joined({draw(dataset, 1, 0, 13), draw(dataset, 1, 13, 99)}) == epoch);
  CHECK(draw(dataset, 1, 50, 50) != epoch);
  CHECK(draw(dataset, 2, 0, 50) != epoch);
}

TEST_CASE("microbatches of examples are balanced by tokens") {
  const Numbered dataset({9, 8, 7, 3, 2, 1}, true);
  Batch batch;
  Sampler(dataset, false, 0).fill(0, 6, 2, batch);
  CHECK(samples_of(batch) == Ids{0, 5, 1, 4, 2, 3});
  CHECK(batch.offsets == std::vector<size_t>{0, 9, 10, 18, 20, 27, 30});
}

TEST_CASE("the fullest microbatch is that of the steps that are taken, or for very many the worst case") {
  const Numbered dataset({2, 2, 2, 2, 9, 8, 7, 3}, true);
  CHECK(fullest_microbatch(dataset, {false, 0, 4, 2, 1}) == 4);
  CHECK(fullest_microbatch(dataset, {false, 0, 4, 2, 5}) == 15);
  CHECK(fullest_microbatch(dataset, {false, 0, 4, 2, SIZE_MAX}) == 18);
}

TEST_CASE("balancing keeps every example whole, within the microbatch size, and in the same buffers") {
  for (size_t seed = 0; seed < 50; ++seed) {
    const RandomKey key(seed);
    std::vector<size_t> lengths(60);
    for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = 1 + key.bits(i) % 40;
    const Numbered examples(lengths, true);
    const size_t size = 1 + key.with(1).bits(0) % 20;
    const size_t microbatch_size = 1 + key.with(1).bits(1) % 8;
    Sampler sampler(examples, true, seed);
    Batch batch;
    sampler.fill(0, size, microbatch_size, batch);
    const Token* buffer = batch.tokens.data();
    sampler.fill(size, size, microbatch_size, batch);
    CHECK(batch.tokens.data() == buffer);

    const Ids samples = samples_of(batch);
    const Ids drawn = draw(Numbered(lengths, false), seed, size, size);
    CHECK(std::is_permutation(samples.begin(), samples.end(), drawn.begin(), drawn.end()));
    for (size_t s = 0; s < batch.sequences(); ++s) {
      CHECK(batch.offsets[s + 1] - batch.offsets[s] == lengths[static_cast<size_t>(samples[s])]);
      CHECK(batch.labels[batch.offsets[s + 1] - 1] == samples[s]);
    }
    CHECK(batch.microbatches() == ceil_div(size, microbatch_size));
    CHECK(batch.microbatch_starts.back() == size);
    for (size_t m = 0; m < batch.microbatches(); ++m) {
      CHECK(Range{1, microbatch_size + 1}.contains(batch.microbatch_starts[m + 1] - batch.microbatch_starts[m]));
    }
  }
}

}  // namespace
}  // namespace stagecoach::test
