#include <doctest/doctest.h>

#include <cstring>
#include <numeric>
#include <random>

#include "data/pieces.h"
#include "data/prefix_tree.h"
#include "pipeline/rig.h"
#include "support/families.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

std::vector<std::string_view> every_architecture() {
  std::vector<std::string_view> names(kOracleModels.begin(), kOracleModels.end());
  names.insert(names.end(), kOracleFamilies.begin(), kOracleFamilies.end());
  return names;
}

/// Each sequence starts as an earlier one does, up to a random point, and some are equal or end there.
Batch branching_batch(std::mt19937_64& random, size_t sequences, size_t longest, size_t microbatch_size) {
  std::vector<std::string> texts;
  Batch batch;
  while (texts.size() < sequences) {
    std::string text = texts.empty() ? "" : texts[random() % texts.size()];
    if (random() % 5 > 0 && !text.empty()) text.resize(text.size() / 3 + random() % (text.size() - text.size() / 3));
    const size_t length = texts.empty() ? longest : text.size() + random() % (longest + 1 - text.size());
    for (const bool grows = random() % 5 > 0 || texts.empty(); text.size() < 2 || (grows && text.size() < length);) {
      text += static_cast<char>('a' + random() % 26);
    }
    add_sequence(batch, text, 1 + random() % (text.size() - 1), microbatch_size);
    if (random() % 4 == 0 && text.size() > 2 && batch.labels.end()[-2] != kNoTarget) batch.labels.back() = kNoTarget;
    texts.push_back(text);
  }
  return batch;
}

Batch with_tree(Batch batch, const Model& model) {
  grow_trees(batch, {.long_after = model.spec().default_block.long_rope_after,
                     .keeps_every_token = model.spec().mixture_blocks > 0});
  return batch;
}

Batch in_pieces(Batch batch, size_t tokens) {
  cut_into_pieces(batch, {tokens, 100}, 1);
  return batch;
}

/// Adapters start at zero, which would hide half of their gradient.
void perturb_adapters(const LoadedModel& model) {
  model.for_each_parameter([](Parameter& parameter) {
    if (!parameter.trainable()) return;
    for (size_t index = 0; index < parameter.value.floats().size(); ++index) {
      parameter.value.floats()[index] += static_cast<float>(0.1 * RandomKey(3).uniform(index) - 0.05);
    }
  });
}

/// The oracle's delta rule forgets within a few tokens, which would hide what a long span hands on. Its decays are also
/// differences of sums over a chunk, and sums so large round by more than the tests allow.
void slow_decays(const LoadedModel& model) {
  model.for_each_parameter([](Parameter& parameter) {
    if (!parameter.tensors.front().name.ends_with("A_log")) return;
    for (float& value : parameter.value.floats()) value -= 4;
  });
}

struct Outcome {
  double loss;
  std::vector<float> gradients;
  std::vector<size_t> expert_tokens;
};

Outcome outcome_of(const LoadedModel& model, const Batch& batch, const Split& split = {}, size_t round = SIZE_MAX) {
  Rig rig(model, split, std::min(round, batch.microbatches()));
  rig.in_rounds = true;
  Outcome outcome{rig.train(batch), take_gradients(model), {}};
  CHECK(rig.pool.bytes_in_use() == 0);
  for (const auto& layer : model.layers()) {
    outcome.loss += std::exchange(layer->expert_load().loss, 0);
    for (size_t& tokens : layer->expert_load().tokens) outcome.expert_tokens.push_back(std::exchange(tokens, 0));
  }
  return outcome;
}

void check_same_mathematics(const LoadedModel& model, const Batch& plain, const Batch& shared) {
  // A fast decay has a gradient near 0, which is a difference of much larger terms.
  constexpr double kSmallGradient = 1e-3;
  const Outcome expected = outcome_of(model, plain);
  const Outcome found = outcome_of(model, shared);
  CHECK(std::abs(found.loss - expected.loss) < 1e-5);
  CHECK(found.expert_tokens == expected.expert_tokens);
  size_t first = 0;
  model.for_each_parameter([&](Parameter& parameter) {
    const size_t count = parameter.gradient.floats().size();
    if (count == 0) return;
    const std::string& name = parameter.tensors.front().name;
    CAPTURE(name);
    // The delta rule's sums of decays round by where its chunks start, and a span starts a chunk. Without sharing,
    // these gradients are as far from PyTorch's.
    const double tolerance = name.ends_with("A_log") || name.ends_with("dt_bias") ? 3e-4 : 1e-4;
    CHECK(relative_error(std::span(found.gradients).subspan(first, count),
                         std::span(expected.gradients).subspan(first, count), kSmallGradient) < tolerance);
    first += count;
  });
}

TEST_CASE("a batch that is nearly all shared has PyTorch's loss and gradient, in every architecture") {
  // Each of the oracle's sequences is there twice, in different microbatches.
  const std::string text = read_bytes(oracle("text.txt"), kMiB);
  Batch batch;
  for (size_t index = 0; index < 2 * kSequences; ++index) {
    add_sequence(batch, text.substr(index % kSequences * kSeqLen, kSeqLen + 1), 1, 3);
  }
  for (const std::string_view name : every_architecture()) {
    CAPTURE(name);
    const LoadedModel model(oracle_source(name), {.positions = kSeqLen});
    const Batch shared = with_tree(batch, model);
    REQUIRE(shared.computed_tokens() <= kSequences * (kSeqLen + 1));
    const Outcome found = outcome_of(model, shared);
    const fs::path answers = oracle(name) / "steps.json";
    CHECK(std::abs(found.loss - numbers_after(answers, "loss").front()) < 1e-5);
    const double norm =
        std::sqrt(std::inner_product(found.gradients.begin(), found.gradients.end(), found.gradients.begin(), 0.0));
    CHECK(norm == doctest::Approx(numbers_after(answers, "grad_norm").front()).epsilon(1e-4));
  }
}

TEST_CASE(
    "random trees, whole or in pieces, have the loss and gradients of their whole sequences, in full and with LoRA") {
  std::mt19937_64 random(1);
  size_t with_prefixes = 0;
  for (const std::string_view name : every_architecture()) {
    for (const bool lora : {false, true}) {
      CAPTURE(name);
      CAPTURE(lora);
      const ModelSource source = oracle_source(name);
      ModelOptions options{.positions = 35, .frozen_dtype = source.frozen_dtype()};
      options.router_loss = 0.5;
      if (lora) options.lora = LoraSettings{3, 6, {}};
      const LoadedModel model(source, options);
      if (lora) perturb_adapters(model);
      for (const size_t microbatch_size : {1U, 3U, 12U}) {
        const Batch plain = branching_batch(random, 12, 35, microbatch_size);
        const Batch shared = with_tree(plain, model);
        with_prefixes += shared.trees[0].prefixes;
        check_same_mathematics(model, plain, shared);
        check_same_mathematics(model, plain, in_pieces(lora ? plain : shared, 1 + shared.computed_tokens() % 20));
      }
    }
  }
  CHECK(with_prefixes > 3 * every_architecture().size());
}

TEST_CASE("so have trees that are longer than a tile of attention and a piece of a prefix") {
  std::mt19937_64 random(2);
  for (const std::string_view name : {"llama", "gemma3", "qwen3.5"}) {
    CAPTURE(name);
    const LoadedModel model(oracle_source(name), {.positions = 1000});
    slow_decays(model);
    const Batch plain = branching_batch(random, 7, 1000, 3);
    const Batch shared = with_tree(plain, model);
    REQUIRE(shared.trees[0].prefixes > 1);
    check_same_mathematics(model, plain, shared);
    check_same_mathematics(model, plain, in_pieces(shared, 450));
  }
}

TEST_CASE(
    "no schedule, round, thread count, cut of the head or choice of checkpoints changes a bit of a tree's gradients") {
  std::mt19937_64 random(3);
  for (const std::string_view name : {"qwen3", "mistral-window", "qwen3.5", "olmoe", "gpt-neox"}) {
    ModelOptions options{.positions = 500, .router_loss = 0.5, .head_slices = 4};
    const LoadedModel model(oracle_source(name), options);
    const Batch batch = in_pieces(with_tree(branching_batch(random, 9, 500, 2), model), name == "qwen3" ? 1000 : 100);
    REQUIRE(batch.trees[0].prefixes > 0);
    const Outcome expected = outcome_of(model, batch);
    for (const std::string& schedule : schedule_names()) {
      Split split{schedule, 2 + random() % 7, RecomputedLayers(model.layers().size()), 1 + random() % 3,
                  random() % 2 == 0 ? 1 : std::ranges::max(batch.trees[0].piece_counts())};
      for (size_t layer = 1; layer + 1 < model.layers().size(); ++layer) split.recomputed[layer] = random() % 2 == 0;
      INFO(name, " under ", schedule);
      const Outcome found = outcome_of(model, batch, split, 2 + random() % 4);
      CHECK(found.loss == doctest::Approx(expected.loss).epsilon(1e-14));
      CHECK(std::memcmp(found.gradients.data(), expected.gradients.data(), expected.gradients.size() * sizeof(float)) ==
            0);
    }
  }
}

}  // namespace
}  // namespace stagecoach::test
