#include "runtime/decoding/generator.h"

#include <doctest/doctest.h>

#include <random>

#include "base/error.h"
#include "base/strings.h"
#include "runtime/decoding/sampling.h"
#include "support/engines.h"
#include "support/families.h"
#include "support/models.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

class OneSequence {
 public:
  explicit OneSequence(const Model& model, size_t piece = 512)
      : stages_(model, Workspace()), generator_(stages_, piece), sequence_(generator_.open()) {}

  /// The logits of the token after these.
  Tensor feed(std::span<const Token> tokens) {
    generator_.append(sequence_, tokens);
    return generator_.logits(generator_.next_rows().hidden.matrix());
  }

  size_t cache_bytes() const { return stages_.cache_bytes(); }

 private:
  DecodingStages stages_;
  Generator generator_;
  Generator::Sequence sequence_;
};

TEST_CASE("packing keeps the logits and the stored numbers, and takes the memory that it states") {
  const std::vector<Token> prompt{'T', 'h', 'e', ' ', 'c', 'o', 'a', 'c', 'h', ' ', 'l', 'e', 'f', 't'};
  for (const std::string_view name : {"gpt2-tied", "llama", "llama-bf16"}) {
    for (const Engines& engines : assorted_engines()) {
      for (const bool lora : {false, true}) {
        INFO(name, " in ", to_string(engines.linear()), " and ", to_string(engines.floats), ", LoRA: ", lora);
        const ModelSource source = oracle_source(name);
        BufferPool pool;
        const LoadedModel model(source, {16, lora, lora ? std::optional(LoraSettings{3, 6, {}}) : std::nullopt,
                                         source.frozen_dtype(), engines});
        const Tensor logits = OneSequence(model).feed(prompt);
        size_t stated = 0;
        for (const auto& layer : model.layers()) {
          const std::uint64_t hash = hash_weights(*layer, false);
          layer->pack(Workspace(), &pool);
          if (lora) CHECK(hash_weights(*layer, false) == hash);
          for (const Parameter& parameter : layer->parameters()) {
            stated += parameter.packed_bytes() + parameter.packing_scratch_bytes();
          }
        }
        CHECK(model.head().table().value.empty() == (lora || engines.floats == Engine::kFloats || !source.spec.tied));
        CHECK((lora ? pool.bytes_in_use() == stated : pool.bytes_in_use() <= stated));
        CHECK(same_bits(OneSequence(model).feed(prompt), logits));
      }
    }
  }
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
    OneSequence generator(model);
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
    OneSequence in_parts(model);
    in_parts.feed(std::span(prompt).first(300));
    in_parts.feed(std::span(prompt).subspan(300, 299));
    CHECK(relative_error(in_parts.feed(std::span(prompt).last(1)).floats(), OneSequence(model).feed(prompt).floats()) <
          1e-5);
  }
}

TEST_CASE("computing the prompts' shared starts once changes no bit of their logits") {
  std::mt19937_64 random(1);
  std::vector<std::vector<Token>> prompts{std::vector<Token>(40, 7)};
  while (prompts.size() < 30) {
    std::vector<Token> prompt = prompts[random() % prompts.size()];
    prompt.resize(1 + random() % prompt.size());
    while (random() % 12 > 0 && prompt.size() < 60) prompt.push_back(static_cast<Token>(random() % 3));
    prompts.push_back(prompt);
  }
  for (const std::string_view name : {"qwen3", "gemma3", "phi3", "qwen3.5"}) {
    CAPTURE(name);
    const LoadedModel model(oracle_source(name), {.positions = 60, .training = false});
    DecodingStages stages(model, Workspace());
    Generator generator(stages, 4);
    std::vector<Generator::Sequence> all;
    for (const std::vector<Token>& prompt : prompts) generator.append(all.emplace_back(generator.open()), prompt);
    generator.share_starts(all);
    for (size_t done = 0; done < prompts.size();) {
      const Generator::Rows rows = generator.next_rows();
      const Tensor logits = generator.logits(rows.hidden.matrix());
      for (size_t row = 0; row < logits.rows(); ++row, ++done) {
        const Tensor alone = OneSequence(model, 4).feed(prompts[rows.places[row].sequence]);
        CHECK(std::ranges::equal(logits.floats().subspan(row * logits.cols(), logits.cols()), alone.floats()));
      }
    }
  }
}

TEST_CASE("the cache of a sliding window stops growing") {
  const LoadedModel model(oracle_source("mistral-window"), {.positions = 300, .training = false});
  OneSequence sequence(model);
  size_t early = 0;
  for (size_t length = 1; length <= 300; ++length) {
    sequence.feed(std::array<Token, 1>{7});
    if (length == 60) early = sequence.cache_bytes();
  }
  CHECK(early > 0);
  CHECK(sequence.cache_bytes() == early);
}

}  // namespace
}  // namespace stagecoach::test
