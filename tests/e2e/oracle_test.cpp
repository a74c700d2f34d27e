#include <doctest/doctest.h>

#include "e2e/commands.h"
#include "e2e/weights.h"
#include "formats/safetensors.h"

namespace stagecoach::test {
namespace {

struct OracleSplit {
  const char* model;
  size_t ranks;
  const char* options;
};

/// A batch has 7 sequences, so microbatches of 2, 3 and 4 are uneven, and those of 4 and 7 are fewer than the ranks.
constexpr std::array<OracleSplit, 8> kArchitectures{{{"gpt2-tied", 3, "--schedule zb-v --microbatch-size 2"},
                                                     {"gpt2-untied", 2, "--schedule interleaved --microbatch-size 1"},
                                                     {"llama", 4, "--schedule 1f1b --microbatch-size 3"},
                                                     {"llama-bias", 2, "--schedule v-half --microbatch-size 2"},
                                                     {"mistral", 3, "--schedule gpipe --microbatch-size 4"},
                                                     {"qwen2", 2, "--checkpoint-activations full --microbatch-size 3"},
                                                     {"qwen3", 3, "--schedule zb-h1 --microbatch-size 1"},
                                                     {"llama-bf16", 3, "--microbatch-size 2"}}};

Words training_of(const OracleSplit& split) {
  return stagecoach_on(split.ranks) + oracle_training(split.model) + flags(split.options);
}

}  // namespace

TEST_CASE("every architecture has PyTorch's losses and raw gradients") {
  for (const OracleSplit& split : kArchitectures) {
    INFO(std::string(split.model));
    check_steps(train(training_of(split)), split.model);
    check_gradients(first_gradients(training_of(split)), split.model);
  }
}

TEST_CASE("the export holds PyTorch's trained weights, on any number of ranks") {
  for (const OracleSplit& split :
       std::vector<OracleSplit>{{"gpt2-tied", 0, "--schedule gpipe --microbatch-size 3"},
                                {"gpt2-untied", 1, "--schedule 1f1b --microbatch-size 7"},
                                {"gpt2-tied", 2, "--schedule 1f1b --microbatch-size 1"},
                                {"gpt2-untied", 3, "--schedule gpipe --microbatch-size 2"},
                                {"gpt2-tied", 4, "--schedule gpipe --microbatch-size 4"},
                                {"gpt2-tied", 5, "--schedule 1f1b --microbatch-size 7"},
                                {"gpt2-untied", 5, "--schedule 1f1b --microbatch-size 3"},
                                {"llama", 2, "--schedule gpipe --microbatch-size 2 --threads 2"}}) {
    INFO(join(training_of(split), " "));
    const Scratch out;
    check_steps(train(training_of(split) + Words{"--out", out.path()}), split.model);
    check_trained(out / "model/model.safetensors", split.model);
  }
}

TEST_CASE("LoRA trains as peft does, and leaves the adapter and the merged model") {
  const std::map<std::string, OracleSplit> cases{
      {"lora-gpt2", {"gpt2-tied", 3, "--schedule 1f1b --microbatch-size 2"}},
      {"lora-qwen3", {"qwen3", 2, "--schedule zb-v --microbatch-size 3"}},
      {"lora-llama-bf16", {"llama-bf16", 4, "--checkpoint-activations full"}}};
  for (const auto& one : cases) {
    const std::string& name = one.first;
    INFO(name);
    const Scratch out;
    const Words training =
        training_of(one.second) + Words{"--lora-rank", "3", "--lora-init", oracle(name) + "/adapter"};
    check_steps(train(training + Words{"--out", out.path()}), name);
    check_trained(out / "adapter/adapter_model.safetensors", name);
    check_gradients(first_gradients(training), name);

    const Words one_step = stagecoach_on(0) + oracle_training(one.second.model) + flags("--steps 1");
    const auto loss_with = [&](const Words& options) { return train(one_step + options)["steps"][0]["loss"]; };
    const double merged = loss_with({"--model", out / "model"});
    const double adapted = loss_with({"--lora-rank", "3", "--lora-init", out / "adapter"});
    CHECK(std::abs(merged - adapted) < 1e-5);
  }
}

TEST_CASE("examples have PyTorch's masked loss and gradients, however they are packed") {
  for (const OracleSplit& split : {OracleSplit{"llama", 2, "--schedule zb-v --microbatch-size 3"},
                                   OracleSplit{"llama", 4, "--schedule 1f1b --microbatch-size 2"}}) {
    const Words training = stagecoach_on(split.ranks) + oracle_training(split.model, "examples/examples.jsonl") +
                           flags(split.options) + flags("--seq-len 64");
    check_steps(train(training), "examples");
    check_gradients(first_gradients(training), "examples");
  }
}

TEST_CASE("eval and greedy generation give PyTorch's answers") {
  size_t turn = 0;
  for (const OracleSplit& split : kArchitectures) {
    INFO(std::string(split.model));
    const Json answers = read_json_object(oracle(split.model) + "/answers.json");
    const Words model{"--model", oracle(split.model) + "/model", "--threads", "1"};
    const Json found =
        json_of(stagecoach_on(turn++ % 4) + Words{"eval", "--data", oracle("text.txt"), "--seq-len", "19"} + model);
    const double loss = answers["eval"]["loss"];
    CHECK(std::abs(found["loss"].get<double>() - loss) < 1e-4);
    CHECK(std::abs(std::log(found["perplexity"].get<double>()) - loss) < 1e-4);
    CHECK(found["tokens"] == answers["eval"]["tokens"]);

    const Words greedy{"generate", "--prompt", answers["greedy"]["prompt"], "--max-tokens", "12", "--temperature", "0"};
    CHECK(output_of(stagecoach_on(0) + greedy + model) == packed(answers["greedy"]["ids"], 1) + "\n");
  }
}

TEST_CASE("--save-dtype rounds the trained weights to the nearest of that type") {
  const Scratch out;
  const Words training = oracle_training("llama");
  train(stagecoach_on(0) + training + Words{"--out", out / "f32"});
  const Weights exact = read_weights(out / "f32/model/model.safetensors");
  const auto check_type = [&](const std::string& flag, Dtype dtype, const std::string& name, int bits) {
    train(stagecoach_on(2) + training + Words{"--out", out / flag, "--save-dtype", flag});
    CHECK(read_json_object(out / flag / "model/config.json")["dtype"] == name);
    const SafetensorsFile file(out / flag / "model/model.safetensors");
    const Weights rounded = read_weights(file.path());
    for (const auto& tensor : exact) {
      CHECK(file.tensors().at(tensor.first).dtype == dtype);
      // F16 has a fixed spacing below 2^-14.
      CHECK(std::ranges::equal(tensor.second, rounded.at(tensor.first), [&](float before, float after) {
        return std::abs(after - before) <= std::ldexp(std::max(std::abs(before), 0x1p-14F), -bits);
      }));
    }
  };
  check_type("bf16", Dtype::kBf16, "bfloat16", 8);
  check_type("f16", Dtype::kF16, "float16", 11);
}

TEST_CASE("a weight that F16 cannot hold is never saved as infinite, from whichever rank it comes") {
  const Scratch out;
  const auto saved_type = [&](const std::string& rate) {
    output_of(stagecoach_on(2) + oracle_training("llama") + flags("--steps 1 --schedule 1f1b --save-dtype f16") +
              Words{"--out", out / rate, "--lr", rate});
    for (const auto& [name, values] : read_weights(out / rate / "model/model.safetensors")) {
      CHECK(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }));
    }
    return read_json_object(out / rate / "model/config.json")["dtype"];
  };
  // AdamW's first step moves a weight by about the learning rate.
  CHECK(saved_type("5e4") == "float16");
  CHECK(saved_type("1e5") == "float32");
  const Words exporting = stagecoach_on(0) + Words{"export", out / "1e5", "--out", out / "again", "--save-dtype"};
  check_failure(run(exporting + Words{"f16"}), 2, {"--save-dtype f16", "65,504", "bf16"});
  CHECK(!fs::exists(out / "again"));
  output_of(exporting + Words{"bf16"});
}

}  // namespace stagecoach::test
