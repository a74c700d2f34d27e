#include <doctest/doctest.h>

#include <numeric>

#include "e2e/commands.h"
#include "e2e/weights.h"
#include "formats/fused_experts.h"
#include "model/architectures/architectures.h"
#include "schedules/generators.h"
#include "support/families.h"

namespace stagecoach::test {
namespace {

/// A different split for each `turn`. Every model has at least six layers.
Words split_training(const std::string& model, size_t turn) {
  const std::vector<std::string> names = schedule_names();
  const std::string& schedule = names[turn % names.size()];
  return stagecoach_on(stages_per_rank(schedule, 2) == 1 ? 3 : 2) + oracle_training(model) +
         Words{"--schedule",        schedule, "--checkpoint-activations", turn % 2 == 0 ? "full" : "off",
               "--microbatch-size", "2"};
}

Words lone_training(const std::string& model) {
  return stagecoach_on(0) + oracle_training(model) + flags("--microbatch-size 2");
}

/// A snapshot has the names of `transformers`' modules, and tensors for each expert.
Weights as_files_name(const Weights& tensors, const std::string& model) {
  const ModelSpec spec = model_spec(Config(read_bytes(oracle(model) + "/model/config.json", kMiB), model));
  Weights renamed;
  for (const auto& [name, values] : tensors) {
    const std::optional<FusedPart> fused = spec.fuses_experts ? fused_part_of(name) : std::nullopt;
    std::vector<float>& whole = renamed[spec.stored_name(fused ? fused->name : name)];
    whole.resize(values.size() * (fused ? spec.mixture.experts * fused->parts : 1));
    std::ranges::copy(values, &whole[fused ? (fused->expert * fused->parts + fused->part) * values.size() : 0]);
  }
  return renamed;
}

double loss_of(const std::string& model) {
  return json_of(stagecoach_on(0) +
                 Words{"eval", "--model", model, "--data", oracle("text.txt"), "--seq-len", "19"})["loss"];
}

}  // namespace

TEST_CASE("every family has PyTorch's losses and gradients, and one hash however it is split") {
  size_t turn = 0;
  for (const std::string model : kOracleFamilies) {
    INFO(model);
    const Json report = train(split_training(model, turn++));
    check_steps(report, model);
    CHECK(train(lone_training(model) + flags("--threads 3"))["weights_hash"] == report["weights_hash"]);
    check_gradients(as_files_name(first_gradients(lone_training(model)), model), model);
    const double expected = read_json_object(oracle(model) + "/answers.json")["eval"]["loss"];
    CHECK(std::abs(loss_of(oracle(model) + "/model") - expected) < 1e-4);
  }
}

TEST_CASE("in bf16 too, with LoRA or without, a family's split changes no bit") {
  size_t turn = 1;
  for (const std::string model :
       {"gemma2", "olmo3", "gpt-neox", "qwen3.5", "olmoe", "qwen3-moe", "gemma4", "gpt-oss", "lfm2-moe"}) {
    INFO(model);
    const Words options = flags(turn % 2 == 0 ? "--precision bf16" : "--precision bf16 --lora-rank 2");
    const Json lone = train(lone_training(model) + options + flags("--threads 3"));
    CHECK(train(split_training(model, turn++) + options)["weights_hash"] == lone["weights_hash"]);
    const double exact = train(lone_training(model))["steps"][0]["loss"];
    CHECK(std::abs(lone["steps"][0]["loss"].get<double>() / exact - 1) < 0.002);
  }
}

TEST_CASE("LoRA on fused, interleaved, recurrent and wrapped modules trains as peft does") {
  for (const std::string model : {"phi3", "gpt-neox", "qwen3.5", "gemma3-vision", "olmoe", "lfm2", "gemma4"}) {
    INFO(model);
    const Scratch out;
    const std::string name = "lora-" + model;
    const Words training = lone_training(model) + Words{"--lora-rank", "3", "--lora-init", oracle(name) + "/adapter"};
    check_steps(train(training + Words{"--out", out.path()}), name);
    check_gradients(first_gradients(training), name);
    CHECK(std::abs(loss_of(out / "model") - loss_of(out / "adapter")) < 1e-5);
  }
}

TEST_CASE("an expert with no token still decays and follows its moments, as in PyTorch") {
  const Scratch out;
  const Json report = train(split_training("qwen3-moe", 0) + Words{"--out", out.path()});
  check_trained(out / "model/model.safetensors", "qwen3-moe");
  REQUIRE(report["experts"].size() == 1);
  CHECK(report["experts"][0]["block"] == 1);
  const std::vector<size_t> load = report["experts"][0]["tokens"];
  CHECK(std::ranges::count(load, 0) > 0);
  CHECK(std::accumulate(load.begin(), load.end(), size_t{0}) == 3 * 7 * 19 * 2);
}

TEST_CASE("fused experts, their biases and buffers are saved as PyTorch trains them, also from a snapshot") {
  for (const std::string model : {"lfm2-moe", "gpt-oss", "gemma4"}) {
    INFO(model);
    const Scratch out;
    train(split_training(model, 2) + Words{"--out", out / "run"});
    check_trained(out / "run/model/model.safetensors", model);
    output_of(stagecoach_on(0) + Words{"export", out / "run", "--out", out / "again"});
    CHECK(read_weights(out / "again/model.safetensors") == read_weights(out / "run/model/model.safetensors"));
  }
  check_failure(run(lone_training("lfm2-moe") + flags("--router-loss 1")), 2, {"--router-loss", "sigmoids"});
}

TEST_CASE("--router-loss adds PyTorch's load-balancing loss, under any split") {
  const Words balanced = flags("--router-loss 0.5");
  const Json report = train(split_training("olmoe", 0) + balanced);
  check_steps(report, "router-loss");
  check_steps(train(stagecoach_on(4) + oracle_training("olmoe") + balanced + flags("--microbatch-size 2 --replicas 2")),
              "router-loss");
  check_gradients(first_gradients(lone_training("olmoe") + balanced), "router-loss");
  CHECK(train(lone_training("olmoe") + balanced)["weights_hash"] == report["weights_hash"]);
  check_failure(run(lone_training("olmo2") + balanced), 2, {"--router-loss", "has none"});
}

TEST_CASE("shared keys and per-layer inputs cross any stage's edge, with one hash") {
  // It has 12 layers, so on 12 ranks every edge is a stage's.
  const Json lone = train(lone_training("gemma4"));
  const Words training = oracle_training("gemma4") + flags("--microbatch-size 2");
  for (const std::string split : {"--schedule 1f1b", "--schedule zb-h1 --checkpoint-activations full"}) {
    CHECK(train(stagecoach_on(12) + training + flags(split))["weights_hash"] == lone["weights_hash"]);
  }
  const Words lean = flags("--precision int8 --lora-rank 2");
  CHECK(train(stagecoach_on(5) + training + lean)["weights_hash"] ==
        train(lone_training("gemma4") + lean)["weights_hash"]);
}

TEST_CASE("an export has the names that it was given, and a vision tower's tensors unchanged") {
  for (const std::string model :
       {"gpt-neox", "gemma3-vision", "mistral3-vision", "qwen3.5-vision", "qwen3.5-moe-vision"}) {
    INFO(model);
    const Scratch out;
    train(split_training(model, 1) + Words{"--out", out / "run"});
    output_of(stagecoach_on(0) + Words{"export", out / "run", "--out", out / "again"});
    const Weights given = read_weights(oracle(model) + "/model/model.safetensors");
    const Weights trained = read_weights(oracle(model) + "/gradients.safetensors");
    const Weights exported = read_weights(out / "run/model/model.safetensors");
    REQUIRE(exported.size() == given.size());
    for (const auto& tensor : given) {
      INFO(tensor.first);
      CHECK((exported.at(tensor.first) != tensor.second) == trained.contains(tensor.first));
    }
    CHECK(read_weights(out / "again/model.safetensors") == exported);
  }
}

}  // namespace stagecoach::test
