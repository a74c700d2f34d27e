#include <doctest/doctest.h>

#include <cmath>

#include "optim/optimizer.h"
#include "pipeline/heap_count.h"
#include "pipeline/rig.h"

namespace stagecoach::test {
namespace {

TEST_CASE("a steady step takes nothing from the heap, and no more from the pool") {
  const Batch batch = text_batch(3);
  for (const std::string_view name : {"gpt2-tied", "qwen3", "llama-bf16"}) {
    const ModelSource source = oracle_source(name);
    ModelOptions options{.positions = kSeqLen, .frozen_dtype = source.frozen_dtype()};
    if (options.frozen_dtype != Dtype::kF32) options.lora = {3, 6, {}};
    const LoadedModel model(source, options);
    for (const Split& split :
         {Split{"1f1b", 1, {}, 2}, Split{"zb-v"}, Split{"interleaved", 3, all_block_layers(model.layers().size())}}) {
      INFO(name, " under ", split.schedule);
      Rig rig(model, split, batch.microbatches());
      const Threads threads(split.threads);
      Optimizer optimizer;
      for (const auto& layer : model.layers()) optimizer.add(*layer, Workspace());
      const auto take_step = [&](size_t step) {
        rig.train(batch, {0.1F, RandomKey(step)});
        double squares = 0;
        for (const auto& layer : model.layers()) squares += optimizer.gradient_squares(threads, *layer);
        for (const auto& layer : model.layers()) optimizer.update(threads, *layer, step, 1e-3, std::sqrt(squares));
      };
      const size_t at_start = heap_allocations();
      take_step(1);
      const size_t after_first = heap_allocations();
      const size_t peak = rig.pool.peak_bytes_in_use();
      take_step(2);
      const size_t after_second = heap_allocations();
      CHECK(after_first > at_start);
      CHECK(after_second == after_first);
      CHECK(rig.pool.peak_bytes_in_use() == peak);
    }
  }
}

TEST_CASE("activation memory is linear in the sequence length") {
  const LoadedModel model(oracle_source("qwen3"), {.positions = 1280});
  const auto peak_at = [&](size_t seq_len) {
    Rig rig(model, {}, 1);
    rig.train(text_batch(1, 1, seq_len));
    return rig.pool.peak_bytes_in_use();
  };
  CHECK(peak_at(1280) <= 10 * peak_at(128));
}

TEST_CASE("the executor accounts for what is in flight, kept and recomputed") {
  constexpr size_t kMicrobatches = 8;
  const LoadedModel model(oracle_source("gpt2-tied"), {.positions = 32});
  const Batch batch = text_batch(1, kMicrobatches, 32);
  Rig one_at_a_time(model, {"1f1b"}, kMicrobatches);
  Rig all_at_once(model, {"gpipe"}, kMicrobatches);
  Rig checkpointed(model, {"gpipe", 1, all_block_layers(model.layers().size())}, kMicrobatches);
  for (Rig* rig : {&one_at_a_time, &all_at_once, &checkpointed}) {
    rig->train(batch);
    CHECK(std::ranges::equal(rig->executor.spans(), rig->schedule.actions[0], {}, &Span::action));
  }
  CHECK(one_at_a_time.executor.peak_in_flight() == 1);
  CHECK(all_at_once.executor.peak_in_flight() == kMicrobatches);
  // GPipe's backwards are all ready before the first runs.
  CHECK(all_at_once.executor.backward_queues().peak_depth == kMicrobatches);
  CHECK(one_at_a_time.executor.backward_queues().peak_depth == 1);
  CHECK(one_at_a_time.executor.forward_queues().served == kMicrobatches);
  CHECK(all_at_once.executor.backward_queues().waited_seconds > 0);
  CHECK(2 * checkpointed.pool.peak_bytes_in_use() < all_at_once.pool.peak_bytes_in_use());

  const std::vector<CheckpointLedger> halves = all_at_once.executor.ledgers();
  const std::vector<CheckpointLedger> blocks = checkpointed.executor.ledgers();
  REQUIRE(blocks.size() == model.spec().blocks);
  REQUIRE(halves.size() == 2 * blocks.size());
  for (size_t block = 0; block < blocks.size(); ++block) {
    CHECK(blocks[block].peak.kept == float_bytes(batch.tokens.size(), model.spec().width));
    CHECK(blocks[block].peak.full == halves[2 * block].peak.kept + halves[2 * block + 1].peak.kept);
    CHECK(blocks[block].held.full == 0);
    CHECK(blocks[block].recomputations == kMicrobatches);
    CHECK(blocks[block].held_seconds > 0);
    CHECK(halves[2 * block].recomputations == 0);
  }
}

/// Next-token prediction with each term doubled, which the head is not told.
struct Doubled final : TokenObjective {
  size_t terms(size_t /*sequences*/, size_t targets) const override { return targets; }
  double loss(const Targets& targets, std::span<const float> log_probs) const override {
    return 2 * next_token_objective().loss(targets, log_probs);
  }
  void weigh(const Targets& targets, std::span<const float> log_probs, double scale,
             std::span<float> weights) const override {
    CHECK(log_probs.size() == targets.owners.size());
    CHECK(std::ranges::max(log_probs) < 0);
    std::ranges::fill(weights, static_cast<float>(2 * scale));
  }
  bool weighs_by_log_probs() const override { return true; }
};

TEST_CASE("the head takes its loss and each target's weight from the objective that it is handed") {
  const LoadedModel model(oracle_source("llama"), {.positions = kSeqLen});
  const Batch batch = text_batch(2);
  Rig rig(model, {}, batch.microbatches());
  Pass pass{batch, {0, batch.microbatches()}};
  const double loss = rig.executor.run(rig.schedule, pass);
  std::vector<float> gradients = take_gradients(model);
  for (float& gradient : gradients) gradient *= 2;
  const Doubled doubled;
  pass.objective = &doubled;
  CHECK(rig.executor.run(rig.schedule, pass) == 2 * loss);
  CHECK(std::ranges::equal(take_gradients(model), gradients));
}

TEST_CASE("passes over the parts of a batch, as replicas make, add up to the whole") {
  const LoadedModel model(oracle_source("gpt2-untied"), {.positions = kSeqLen});
  const Batch batch = text_batch(2);
  const Dropout dropout{0.2F, RandomKey(1)};
  Rig rig(model, {}, batch.microbatches());
  const double whole = rig.executor.run(rig.schedule, {batch, {0, 4}, true, dropout});
  const std::vector<float> gradients = take_gradients(model);
  double sum = 0;
  for (const Range part : {Range{0, 1}, Range{1, 1}, Range{1, 4}}) {
    sum += rig.executor.run(rig.schedule, {batch, part, true, dropout});
  }
  CHECK(sum == doctest::Approx(whole).epsilon(1e-12));
  CHECK(std::ranges::equal(take_gradients(model), gradients));
  CHECK(contains(message_of<Error>([&] { rig.train(text_batch(1)); }), "has 4 microbatches, but the batch has 7"));
}

}  // namespace
}  // namespace stagecoach::test
