#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "base/random.h"
#include "cluster/mesh.h"
#include "comm/collectives.h"
#include "comm/mailbox.h"
#include "comm/replica_group.h"

namespace stagecoach::test {
namespace {

constexpr Purpose kPurpose{"a test's values"};

World& world() {
  static World ranks;
  return ranks;
}

/// Their sum depends on the order of adding.
std::vector<float> values_of(size_t rank, size_t count) {
  std::vector<float> values(count);
  const RandomKey key = RandomKey(rank);
  for (size_t index = 0; index < count; ++index) values[index] = static_cast<float>(key.uniform(index) - 0.5);
  return values;
}

Tensor tensor_of(size_t seed, size_t rows) {
  Tensor tensor({rows, 7});
  std::ranges::copy(values_of(seed, 7 * rows), tensor.floats().begin());
  return tensor;
}

TEST_CASE("lists of any length reach rank 0, or every rank") {
  const auto list_of = [](size_t rank) { return std::string(rank * rank * 10'000, static_cast<char>('a' + rank)); };
  const std::vector<std::string> gathered = gather_lists(world(), list_of(world().rank()), kPurpose);
  const std::vector<std::string> everywhere = exchange_lists(world(), list_of(world().rank()), kPurpose);
  CHECK(gathered.size() == (world().is_root() ? world().size() : 0));
  REQUIRE(everywhere.size() == world().size());
  for (size_t rank = 0; rank < world().size(); ++rank) {
    CHECK((everywhere[rank] == list_of(rank)));
    CHECK((!world().is_root() || gathered[rank] == list_of(rank)));
  }
}

TEST_CASE("a sum over the ranks is added in rank order") {
  const std::array<double, 6> terms{1e16, 1, -1e16, 1, 0.25, 2};
  REQUIRE(world().size() == terms.size());
  std::array values{terms[world().rank()], 1.0};
  std::array<double, 2> scratch{};
  sum_over_ranks(world(), values, scratch, kPurpose);
  CHECK(values == std::array{3.25, 6.0});
}

TEST_CASE("replicas sum their shares of any arrays in replica order, and gather what they make of them") {
  for (const size_t replicas : {2U, 3U, 6U}) {
    const size_t pipeline_ranks = world().size() / replicas;
    const size_t me = world().rank() / pipeline_ranks;
    const std::vector<size_t> counts{1, 1001, 0, 3 * kMiB / 2 + 5, 7, 300'000};
    std::vector<std::vector<float>> gradients(counts.size());
    std::vector<std::vector<float>> weights(counts.size());
    std::vector<ReplicaGroup::Array> arrays;
    for (size_t index = 0; index < counts.size(); ++index) {
      gradients[index].resize(counts[index]);
      weights[index].resize(counts[index]);
      arrays.push_back({gradients[index], weights[index], {0}});
      for (size_t member = 0; member < replicas; ++member) {
        arrays.back().cuts.push_back(share(counts[index], replicas, member).end);
      }
    }
    BufferPool pool;
    ReplicaGroup group(world(), Mesh(world().size(), replicas).peers_of(world().rank()), arrays, {Threads(1), &pool});
    const Buckets buckets(std::accumulate(counts.begin(), counts.end(), size_t{0}), replicas);
    for (size_t step = 0; step < 2; ++step) {
      for (size_t index = 0; index < counts.size(); ++index) {
        std::ranges::copy(values_of(world().rank() + step, counts[index]), gradients[index].begin());
        // Members offer at different times.
        if ((index + me) % 2 == 0) group.offer(index + 1);
      }
      group.finish_sum();
      for (const ReplicaGroup::Array& array : arrays) {
        std::ranges::copy(array.gradients.subspan(array.cuts[me], array.cuts[me + 1] - array.cuts[me]),
                          array.weights.subspan(array.cuts[me]).begin());
      }
      group.start_gather();
      group.finish_gather();
      for (size_t index = 0; index < counts.size(); ++index) {
        std::vector<float> expected(counts[index]);
        for (size_t rank = world().rank() % pipeline_ranks; rank < world().size(); rank += pipeline_ranks) {
          std::ranges::transform(expected, values_of(rank + step, counts[index]), expected.begin(), std::plus());
        }
        CHECK((weights[index] == expected));
      }
      CHECK(group.take_messages_sent() == buckets.messages);
    }
    CHECK(pool.peak_bytes_in_use() <= buckets.scratch_bytes);
  }
  CHECK(Buckets(1'236'000'000, 64).messages < 1000);
}

TEST_CASE("a mailbox gives each tensor to its address, in whatever order they are taken") {
  Mailbox mailbox(world(), nullptr, 2);
  const size_t next = (world().rank() + 1) % world().size();
  const size_t previous = (world().rank() + world().size() - 1) % world().size();
  const std::array<size_t, 3> rows{1, 50'000, 3};
  for (size_t id = 0; id < rows.size(); ++id) {
    mailbox.send({Payload::kActivations, 1, id}, tensor_of(10 * world().rank() + id, rows[id]), next);
  }
  for (const size_t id : {2U, 0U, 1U}) mailbox.expect({Payload::kActivations, 1, id}, {rows[id], 7}, previous);
  for (const size_t id : {1U, 2U, 0U}) {
    CHECK(std::ranges::equal(mailbox.take({Payload::kActivations, 1, id}).floats(),
                             values_of(10 * previous + id, 7 * rows[id])));
  }
  mailbox.flush();
  CHECK(!mailbox.arrived());
}

TEST_CASE("a tensor for the same rank has arrived at once, and one that nobody sends is refused") {
  Mailbox mailbox(world(), nullptr, 2);
  constexpr Address kAddress{Payload::kGradients, 0, 4};
  mailbox.send(kAddress, tensor_of(1, 2), world().rank());
  CHECK(mailbox.arrived() == kAddress);
  CHECK(std::ranges::equal(mailbox.take(kAddress).floats(), values_of(1, 14)));
  CHECK_THROWS_AS(mailbox.take(kAddress), Error);
}

}  // namespace
}  // namespace stagecoach::test

int main(int count, char** words) { return doctest::Context(count, words).run(); }
