#include <doctest/doctest.h>

#include "base/units.h"
#include "memory/checkpoint_ledger.h"
#include "memory/segments.h"
#include "support/models.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

struct OneBlock {
  static constexpr size_t kTokens = 32;

  LoadedModel model{oracle_source("gpt2-tied"), {.positions = kTokens}};
  BufferPool pool;
  StepContext step{.workspace = {Threads(), &pool}, .dropout = {0.2F, RandomKey(1)}};
  std::vector<size_t> offsets{0, 13, kTokens};
  CheckpointSegment segment{model.layers({3, 5}), {&step, {offsets}}};
  Tensor input = random_tensor(kTokens, model.spec().width, 1, 1, &pool);
};

TEST_CASE_FIXTURE(OneBlock, "a checkpoint stores only its input, and recomputes the same bits") {
  std::array<Tape, 2> tapes;
  const Tensor output = segment.layers[1]->forward(segment.layers[0]->forward(input, tapes[0], segment.context),
                                                   tapes[1], segment.context);
  const size_t before = pool.bytes_in_use();

  CheckpointedActivation checkpoint(segment, input);
  CHECK(same_bits(checkpoint.recompute(), output));
  CHECK(same_bits(checkpoint.recompute(), output));
  CHECK(pool.bytes_in_use() - before == input.memory_bytes());
  CHECK(checkpoint.memory_bytes() == input.memory_bytes());
  const size_t full = tapes[0].memory_bytes() + tapes[1].memory_bytes();
  CHECK(checkpoint.full_memory_bytes() == full);
  CHECK(checkpoint.memory_savings() == doctest::Approx(1 - ratio(input.memory_bytes(), full)));

  std::array<Tape, 2> again;
  std::move(checkpoint).recompute_into(again);
  CHECK(pool.bytes_in_use() - before == full);
  const auto gradient = [&](std::array<Tape, 2>& kept) {
    const Tensor grad = segment.layers[1]->backward_input(output, kept[1], segment.context);
    return segment.layers[0]->backward_input(grad, kept[0], segment.context);
  };
  CHECK(same_bits(gradient(again), gradient(tapes)));
}

TEST_CASE_FIXTURE(OneBlock, "a checkpoint refuses an empty segment, a wrong shape and an exceeded budget") {
  const auto refusal = [](const CheckpointSegment& layers, const Tensor& tensor) {
    return message_of<CheckpointError>([&] { const CheckpointedActivation checkpoint(layers, tensor); });
  };
  const size_t width = input.cols();
  CHECK(contains(refusal({}, input), "no layers"));
  CHECK(contains(refusal(segment, {}), "not [0, 0]"));
  CHECK(contains(refusal(segment, Tensor({5, width})), fmt::format("[32, {0}], not [5, {0}]", width)));
  CHECK(contains(refusal(segment, Tensor({kTokens, 3})), "not [32, 3]"));

  const size_t needed = CheckpointedActivation(segment, input).full_memory_bytes();
  segment.budget_bytes = needed;
  CHECK(refusal(segment, input) == "(nothing thrown)");
  segment.budget_bytes = needed - 1;
  CHECK(contains(refusal(segment, input), fmt::format("needs {} bytes, but {} are available", needed, needed - 1)));
}

TEST_CASE_FIXTURE(OneBlock, "a gradient checkpoint says where, when and how large it is") {
  const double before = steady_seconds();
  const GradientCheckpoint checkpoint(segment, input);
  CHECK(checkpoint.layer_index == 3);
  CHECK(checkpoint.timestamp >= before);
  CHECK(checkpoint.timestamp <= steady_seconds());
  CHECK(checkpoint.memory_usage_mb * kMiB == input.memory_bytes());

  CheckpointLedger ledger;
  const auto bytes = CheckpointLedger::Bytes::of(checkpoint);
  ledger.hold(bytes);
  ledger.hold(bytes);
  ledger.release(bytes);
  CHECK(ledger.held.kept == input.memory_bytes());
  CHECK(ledger.peak.full == 2 * checkpoint.activations.full_memory_bytes());
}

TEST_CASE("a block is one segment only if both its halves are checkpointed on one stage") {
  RecomputedLayers recomputed = all_block_layers(6);
  CHECK(segment_at(0, 6, recomputed) == Range{0, 1});
  CHECK(segment_at(1, 6, recomputed) == Range{1, 3});
  CHECK(segment_at(1, 2, recomputed) == Range{1, 2});
  CHECK(segment_at(2, 6, recomputed) == Range{2, 3});
  recomputed[4] = false;
  CHECK(segment_at(3, 6, recomputed) == Range{3, 4});
}

}  // namespace
}  // namespace stagecoach::test
