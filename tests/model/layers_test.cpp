#include <doctest/doctest.h>

#include <numeric>

#include "base/error.h"
#include "base/strings.h"
#include "model/generator.h"
#include "model/sampling.h"
#include "support/families.h"
#include "support/models.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

/// Runs one layer's F, I and W on an empty pool, and compares what it takes with what it states.
void check_stated_bytes(Layer& layer, const Workload& workload, float dropout) {
  INFO(layer_name(layer.spec(), layer.index()));
  const LayerCost cost = layer.cost(workload);
  const bool is_head = layer.index() + 1 == layer.spec().layers();
  std::vector<size_t> offsets;
  for (size_t offset = 0; offset <= workload.tokens; offset += workload.seq_len) offsets.push_back(offset);
  const std::vector<Token> tokens(workload.tokens, 5);
  TokenRows rows;
  rows.select(tokens, layer.spec().vocab_size);
  rows.values = random_tensor(1, layer.spec().width, 1);
  if (!layer.options().lora) rows.gradients = rows.values;
  const auto stream_in = [&](BufferPool& pool) {
    return random_tensor(workload.tokens, layer.spec().width, 2, 1, &pool);
  };

  BufferPool pool;
  const StepContext step{{Threads(workload.threads), &pool}, true, {dropout}, workload.tokens, &rows};
  const LayerContext context{&step, {offsets}, tokens};
  // The stage holds the head's labels.
  const Tensor labels = is_head ? token_tensor(tokens, &pool) : Tensor();
  Tape tape;
  layer.forward(layer.index() == 0 ? token_tensor(tokens, &pool) : stream_in(pool), tape, context);
  CHECK(pool.bytes_in_use() == cost.kept_bytes);
  CHECK(pool.peak_bytes_in_use() <= cost.forward_bytes);

  layer.backward_input(is_head ? Tensor() : stream_in(pool), tape, context);
  CHECK(pool.bytes_in_use() - labels.memory_bytes() <= cost.deferred_bytes);
  CHECK(ratio(cost.deferred_bytes + 1, tape.memory_bytes() + 1) < 1.05);
  layer.backward_weight(tape, context);
  CHECK(pool.bytes_in_use() == labels.memory_bytes());
  const size_t most = std::max(cost.forward_bytes, cost.backward_bytes);
  CHECK(pool.peak_bytes_in_use() <= most);
  // A mixture allows for one expert that gets every token, as these random inputs do not.
  if (layer.expert_load().tokens.empty()) CHECK(ratio(most, pool.peak_bytes_in_use()) < 1.25);
}

TEST_CASE("a layer takes from the pool what it states") {
  for (const std::string_view name : {"gpt2-tied", "llama", "qwen3", "llama-bf16", "gemma2", "phi3", "granite", "olmo2",
                                      "gpt-neox", "qwen3.5", "olmoe"}) {
    const ModelSource source = oracle_source(name);
    for (const size_t variant : {0U, 1U, 2U, 3U}) {
      const bool lora = variant % 2 == 1;
      ModelOptions options{.positions = 32,
                           .frozen_dtype = source.frozen_dtype(),
                           .precision = variant < 2 ? Precision::kF32 : Precision::kBf16};
      if (lora) options.lora = {3, 6, {}};
      const LoadedModel model(source, options);
      // Multiples of 16 tokens leave no padding between the pool's buffers.
      for (const Workload workload : {Workload{32, 32, 1}, Workload{512, 32, 2}}) {
        INFO(name, " in ", to_string(options.precision), ", LoRA: ", lora, ", tokens: ", workload.tokens);
        for (const size_t index : {size_t{0}, size_t{1}, size_t{2}, size_t{3}, source.spec.layers() - 1}) {
          check_stated_bytes(*model.layers()[index], workload, workload.threads == 1 ? 0 : 0.1F);
        }
      }
    }
  }
}

TEST_CASE("packing keeps the logits and the stored numbers, and takes the memory that it states") {
  const std::vector<Token> prompt{'T', 'h', 'e', ' ', 'c', 'o', 'a', 'c', 'h', ' ', 'l', 'e', 'f', 't'};
  for (const std::string_view name : {"gpt2-tied", "llama", "llama-bf16"}) {
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      for (const bool lora : {false, true}) {
        INFO(name, " in ", to_string(precision), ", LoRA: ", lora);
        const ModelSource source = oracle_source(name);
        BufferPool pool;
        const LoadedModel model(source, {16, lora, lora ? std::optional(LoraSettings{3, 6, {}}) : std::nullopt,
                                         source.frozen_dtype(), precision});
        const Tensor logits = Generator(model, Workspace()).feed(prompt);
        size_t stated = 0;
        for (const auto& layer : model.layers()) {
          const std::uint64_t hash = hash_weights(*layer, false);
          layer->pack(Workspace(), &pool);
          if (lora) CHECK(hash_weights(*layer, false) == hash);
          for (const Parameter& parameter : layer->parameters()) {
            stated += parameter.packed_bytes() + parameter.packing_scratch_bytes();
          }
        }
        CHECK(model.head().table().value.empty() == (lora || precision == Precision::kF32 || !source.spec.tied));
        CHECK((lora ? pool.bytes_in_use() == stated : pool.bytes_in_use() <= stated));
        CHECK(same_bits(Generator(model, Workspace()).feed(prompt), logits));
      }
    }
  }
}

TEST_CASE("random weights have the config's deviation, on any number of threads") {
  const ModelSource source = random_source(spec_of("gpt2", R"("n_embd": 48, "n_layer": 2, "vocab_size": 9)"));
  const LoadedModel model(source, {});
  Layer& mlp = *model.layers()[2];
  for (const Parameter& parameter : mlp.parameters()) {
    const std::string& name = parameter.tensors.front().name;
    const std::span<const float> values = parameter.value.floats();
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    const double expected = name.ends_with("bias")     ? 0
                            : contains(name, "ln_")    ? 1
                            : contains(name, "c_proj") ? 0.01
                                                       : 0.02;
    CAPTURE(name);
    CHECK(std::abs(std::sqrt(ratio(squares, values.size())) - expected) <= 0.03 * expected);
  }
  const std::uint64_t hash = hash_weights(mlp, false);
  CHECK(hash_weights(*model.layers()[4], false) != hash);
  source.load(mlp, {Threads(3)}, 1);
  CHECK(hash_weights(mlp, false) == hash);
  source.load(mlp, Workspace(), 2);
  CHECK(hash_weights(mlp, false) != hash);
}

TEST_CASE("greedy generation gives the oracle's ids") {
  std::vector<std::string_view> names(kOracleModels.begin(), kOracleModels.end());
  names.insert(names.end(), kOracleFamilies.begin(), kOracleFamilies.end());
  for (const std::string_view name : names) {
    CAPTURE(name);
    const ModelSource source = oracle_source(name);
    CHECK(join(source.warnings, " ").empty());
    const LoadedModel model(source, {.positions = 16, .training = false, .frozen_dtype = source.frozen_dtype()});
    const std::vector<double> expected = numbers_after(oracle(name) / "answers.json", "ids");
    REQUIRE(expected.size() == 12);
    Generator generator(model, Workspace());
    std::vector<Token> next{'T', 'h', 'e', ' '};
    for (const double id : expected) {
      next = {choose_token(generator.feed(next).floats(), {}, 0)};
      CHECK(next.front() == id);
    }
    generator.feed(next);
    CHECK_THROWS_AS(generator.feed(next), Error);
  }
}

TEST_CASE("a long prompt gives the same logits however it is fed") {
  std::vector<Token> prompt(600);
  for (size_t index = 0; index < prompt.size(); ++index) prompt[index] = static_cast<Token>(index * index % 251);
  for (const std::string_view name : {"qwen3", "gemma3", "phi3", "qwen3.5"}) {
    CAPTURE(name);
    const LoadedModel model(oracle_source(name), {.positions = 600, .training = false});
    Generator in_parts(model, Workspace());
    in_parts.feed(std::span(prompt).first(300));
    in_parts.feed(std::span(prompt).subspan(300, 299));
    CHECK(relative_error(in_parts.feed(std::span(prompt).last(1)).floats(),
                         Generator(model, Workspace()).feed(prompt).floats()) < 1e-5);
  }
}

TEST_CASE("the cache of a sliding window stops growing") {
  const LoadedModel model(oracle_source("mistral-window"), {.positions = 300, .training = false});
  Generator generator(model, Workspace());
  Continuation sequence;
  size_t early = 0;
  while (sequence.length() < 300) {
    sequence.append(std::array<Token, 1>{7});
    generator.next_logits(std::array{&sequence});
    if (sequence.length() == 60) early = sequence.memory_bytes();
  }
  CHECK(sequence.memory_bytes() == early);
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
