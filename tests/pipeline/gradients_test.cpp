#include <doctest/doctest.h>

#include <sstream>

#include "kernels/cpu.h"
#include "pipeline/rig.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

constexpr Dropout kDropout{0.2F, RandomKey(11)};

struct Case {
  std::string_view name;
  std::string_view model;

  LoadedModel load() const {
    ModelSource source = oracle_source(model);
    ModelOptions options{.positions = 64, .frozen_dtype = source.frozen_dtype()};
    if (name.starts_with("lora")) {
      source.start_adapter_from(oracle(name) / "adapter", options.lora.emplace(LoraSettings{3, 6, {}}), {});
    }
    return {source, options};
  }
};

constexpr std::array<Case, 3> kLoraCases{
    {{"lora-gpt2", "gpt2-tied"}, {"lora-qwen3", "qwen3"}, {"lora-llama-bf16", "llama-bf16"}}};
/// Between them they take every path through the layers.
constexpr std::array<Case, 4> kVariedCases{
    {{"gpt2-tied", "gpt2-tied"}, {"qwen3", "qwen3"}, kLoraCases[0], kLoraCases[2]}};

Batch examples_batch(size_t microbatch_size) {
  std::istringstream lines(read_bytes(oracle("examples/examples.jsonl"), kMiB));
  Batch batch;
  while (batch.sequences() < kSequences) {
    // The first records hold no escapes, so their strings lie between quotes.
    std::array<std::string, 8> parts;
    for (std::string& part : parts) std::getline(lines, part, '"');
    add_sequence(batch, parts[3] + parts[7] + '\0', parts[3].size(), microbatch_size);
  }
  return batch;
}

void check_against_oracle(const Case& one, const Batch& batch, const Split& split = {}) {
  INFO(one.name, " with ", simd_name());
  const LoadedModel model = one.load();
  const double loss = Rig(model, split, batch.microbatches()).train(batch);
  CHECK(std::abs(loss - numbers_after(oracle(one.name) / "steps.json", "loss").front()) < 1e-5);

  const SafetensorsFile expected(oracle(one.name) / "gradients.safetensors");
  size_t compared = 0;
  model.for_each_parameter([&](Parameter& parameter) {
    if (!parameter.trainable()) return;
    for (const NamedTensor& tensor : parameter.tensors) {
      CAPTURE(tensor.name);
      const auto found = parameter.gradient.floats().subspan(tensor.elements.begin, tensor.elements.size());
      CHECK(relative_error(found, read_floats(expected, tensor.name).floats()) < 1e-4);
      ++compared;
    }
  });
  CHECK(compared == expected.tensors().size());
}

TEST_CASE("every tensor's gradient is PyTorch's") {
  for (const std::string_view name : kOracleModels) check_against_oracle({name, name}, text_batch(3));
  for (const Case& one : kLoraCases) check_against_oracle(one, text_batch(2));
  check_against_oracle({"examples", "llama"}, examples_batch(3));
}

TEST_CASE("the gradients are PyTorch's with any instruction set, threads and microbatch size") {
  size_t turn = 0;
  for_each_instruction_set([&] {
    check_against_oracle(kVariedCases[0], text_batch(kSequences), {.threads = 2 + turn++ % 2});
    check_against_oracle(kVariedCases[1], text_batch(1));
  });
}

TEST_CASE("evaluation gives the oracle's loss, and keeps nothing") {
  for (const std::string_view name : kOracleModels) {
    CAPTURE(name);
    const LoadedModel model(oracle_source(name), {.positions = kSeqLen, .training = false});
    const fs::path answers = oracle(name) / "answers.json";
    const auto tokens = static_cast<size_t>(numbers_after(answers, "tokens").front());
    // A microbatch is more than one of the head's tiles, and the last sequence is short.
    const Batch batch = text_batch(30, ceil_div(tokens, kSeqLen));
    REQUIRE(batch.targets() == tokens);
    Rig rig(model, {"interleaved", 3}, 1);
    const double sum = rig.executor.run(forward_only(rig.schedule.placement(), batch.microbatches()),
                                        {batch, {0, batch.microbatches()}, false});
    CHECK(std::abs(ratio(sum, tokens) - numbers_after(answers, "loss").front()) < 1e-5);
    CHECK(rig.pool.bytes_in_use() == 0);
  }
}

TEST_CASE("a microbatch of several of the head's tiles has the gradient of small ones") {
  const LoadedModel model = kVariedCases[0].load();
  Rig(model, {}, 1).train(text_batch(29, 29));
  const std::vector<float> tiled = take_gradients(model);
  Rig(model, {}, 6).train(text_batch(5, 29));
  CHECK(relative_error(tiled, take_gradients(model)) < 1e-5);
}

TEST_CASE("no schedule, cut or choice of checkpoints changes a bit, with dropout on") {
  const Batch batch = examples_batch(2);
  for (const Case& one : kVariedCases) {
    const LoadedModel model = one.load();
    const size_t layers = model.layers().size();
    const double loss = Rig(model, {}, batch.microbatches()).train(batch, kDropout);
    const std::vector<float> gradients = take_gradients(model);

    std::vector<Split> splits{{"interleaved", layers}, {"interleaved", 3}};
    for (const std::string& name : schedule_names()) splits.push_back({name});
    for (size_t index = 0; index < splits.size(); ++index) {
      RecomputedLayers some = all_block_layers(layers);
      for (size_t layer = 0; layer < layers; ++layer) {
        some[layer] = some[layer] && RandomKey(index).uniform(layer) < 0.5;
      }
      for (const RecomputedLayers& recomputed : {RecomputedLayers(), some, all_block_layers(layers)}) {
        splits[index].recomputed = recomputed;
        INFO(one.name, " under ", splits[index].schedule, ", recomputing ", std::ranges::count(recomputed, true));
        // The schedule is for a longer batch, so some actions are skipped.
        Rig rig(model, splits[index], batch.microbatches() + index % 2);
        CHECK(rig.train(batch, kDropout) == loss);
        CHECK(std::memcmp(take_gradients(model).data(), gradients.data(), gradients.size() * sizeof(float)) == 0);
        CHECK(rig.pool.bytes_in_use() == 0);
      }
    }
  }
}

TEST_CASE("B gives the bits of I and then W, however late") {
  const Batch batch = text_batch(3);
  for (const Case& one : kVariedCases) {
    CAPTURE(one.name);
    const LoadedModel model = one.load();
    Rig rig(model, {"gpipe"}, batch.microbatches());
    rig.train(batch, kDropout);
    const std::vector<float> whole = take_gradients(model);
    rig.schedule.actions = {{}};
    for (const ActionKind kind : {ActionKind::kForward, ActionKind::kInput, ActionKind::kWeight}) {
      for (size_t id = 0; id < batch.microbatches(); ++id) rig.schedule.actions[0].push_back({0, kind, id});
    }
    rig.train(batch, kDropout);
    CHECK(std::memcmp(take_gradients(model).data(), whole.data(), whole.size() * sizeof(float)) == 0);
  }
}

TEST_CASE("dropout's masks depend on the key, and not on the microbatch size") {
  const LoadedModel model = kVariedCases[0].load();
  Rig rig(model, {}, kSequences);
  const double loss = rig.train(text_batch(1), kDropout);
  CHECK(std::abs(rig.train(text_batch(4), kDropout) - loss) < 1e-6);
  CHECK(std::abs(rig.train(text_batch(1), kDropout.with(1)) - loss) > 1e-4);
  CHECK(std::abs(rig.train(text_batch(1)) - loss) > 1e-4);
}

TEST_CASE("with dropout, each parameter's gradient is the loss's slope") {
  const Batch batch = text_batch(2, 3);
  for (const Case& one : std::span(kVariedCases).first(3)) {
    const LoadedModel model = one.load();
    Rig rig(model, {}, batch.microbatches());
    rig.train(batch, kDropout);
    const Schedule forwards = forward_only({0}, batch.microbatches());
    model.for_each_parameter([&](Parameter& parameter) {
      if (!parameter.trainable()) return;
      const std::span<const float> gradient = parameter.gradient.floats();
      double slope = 0;
      for (const double part : gradient) slope += part * part;
      slope = std::sqrt(slope);
      const Tensor start = parameter.value;
      const auto loss_at = [&](double distance) {
        for (size_t index = 0; index < gradient.size(); ++index) {
          parameter.value.floats()[index] =
              static_cast<float>(start.floats()[index] + distance * gradient[index] / slope);
        }
        return ratio(rig.executor.run(forwards, {batch, {0, batch.microbatches()}, false, kDropout}), batch.targets());
      };
      // Along the gradient. A float's loss is good to about 2e-7, which the step magnifies.
      constexpr double kStep = 0.004;
      const double measured = (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
      parameter.value = start;
      INFO(one.name, ": ", parameter.tensors.front().name);
      CHECK(std::abs(measured - slope) < 2e-3 * slope + 2e-7 / kStep);
    });
  }
}

TEST_CASE("looking up the padding token gives its row no gradient") {
  const Batch batch = text_batch(3);
  for (const std::string_view name : {"llama", "qwen2"}) {
    CAPTURE(name);
    ModelSource source = oracle_source(name);
    const auto table_gradient = [&] {
      const LoadedModel model(source, {.positions = kSeqLen});
      Rig(model, {}, batch.microbatches()).train(batch);
      return (source.spec.tied ? model.head().table() : model.layers()[0]->parameters().front()).gradient;
    };
    const Tensor plain = table_gradient();
    source.spec.padding_token = ' ';
    const Tensor padded = table_gradient();
    const auto row = [](const Tensor& table, size_t id) { return std::span(table.matrix().row(id), table.cols()); };
    for (size_t id = 0; id < plain.rows(); ++id) {
      CHECK(std::ranges::equal(row(plain, id), row(padded, id)) == (id != ' '));
    }
    // A tied row still learns from the head.
    CHECK(std::ranges::any_of(row(padded, ' '), [](float part) { return part != 0; }) == source.spec.tied);
  }
}

}  // namespace
}  // namespace stagecoach::test
