// Checkpoints that are published in MXFP4 or FP8.

#include "e2e/commands.h"
#include "e2e/weights.h"

namespace stagecoach::test {
namespace {

constexpr std::array kQuantizedModels{"gpt-oss-mxfp4", "qwen3.5-moe-fp8"};

Words scoring(const fs::path& model) {
  return stagecoach_on(0) + Words{"eval", "--model", model, "--data", oracle("text.txt")} + flags("--seq-len 19");
}

double score_of(const fs::path& model) { return json_of(scoring(model))["loss"]; }

Words training_of(const fs::path& model) {
  return Words{"train", "--model", model, "--data", oracle("text.txt")} +
         flags("--steps 2 --batch-size 4 --microbatch-size 2 --seq-len 19 --lr 1e-2 --threads 1");
}

}  // namespace

TEST_CASE("a quantized checkpoint has the loss that transformers gets from it, and so has its plain export") {
  for (const std::string name : kQuantizedModels) {
    INFO(name);
    const Scratch out;
    const double expected = read_json_object(oracle(name) + "/answers.json")["eval"]["loss"];
    CHECK(std::abs(score_of(oracle(name) + "/model") - expected) < 1e-5);
    output_of(stagecoach_on(0) + Words{"export", oracle(name) + "/model", "--out", out / "plain"});
    CHECK(!read_json_object(out / "plain/config.json").contains("quantization_config"));
    CHECK(std::abs(score_of(out / "plain") - expected) < 1e-5);
    if (!name.ends_with("fp8")) continue;
    // A tensor that is only passed on is plain too. It was the numbers from -64 to 63.
    const std::vector<float> passed = read_weights(out / "plain/model.safetensors").at("mtp.fc.weight");
    CHECK(passed.front() == -64);
    CHECK(std::abs(passed[70] - 6) < 0.4);
  }
}

TEST_CASE("a quantized checkpoint trains as its plain copy does, and under LoRA keeps its codes") {
  for (const std::string name : kQuantizedModels) {
    const Scratch out;
    const std::string model = oracle(name) + "/model";
    output_of(stagecoach_on(0) + Words{"export", model, "--out", out / "plain"});
    size_t turn = 0;
    for (const std::string options : {"", "--lora-rank 2", "--lora-rank 2 --lora-targets all-linear,experts"}) {
      INFO(name, " ", options);
      const fs::path run_folder = out / fmt::format("run-{}", turn++);
      const Words chosen = options.empty() ? Words() : flags(options);
      const Json coded = train(stagecoach_on(0) + training_of(model) + chosen + Words{"--out", run_folder});
      const Json plain = train(stagecoach_on(0) + training_of(out / "plain") + chosen);
      CHECK(std::abs(coded["steps"][1]["loss"].get<double>() - plain["steps"][1]["loss"].get<double>()) < 1e-4);
      CHECK(train(stagecoach_on(3) + training_of(model) + chosen)["weights_hash"] == coded["weights_hash"]);
      if (options.empty()) continue;
      CHECK(std::abs(score_of(run_folder / "adapter") - score_of(run_folder / "model")) < 1e-5);
      output_of(stagecoach_on(0) + Words{"export", run_folder, "--out", run_folder / "again"});
      CHECK(score_of(run_folder / "again") == score_of(run_folder / "model"));
    }
    const std::string start = output_of(stagecoach_on(0) + training_of(model) + flags("--lora-rank 2 --no-save"));
    CHECK(contains(start, name.ends_with("fp8") ? " in FP8" : " in MXFP4"));
  }
}

TEST_CASE("a quantized checkpoint's codes serve every precision, with one hash however the model is split") {
  for (const std::string name : kQuantizedModels) {
    const Words training =
        training_of(oracle(name) + "/model") + flags("--lora-rank 2 --lora-targets all-linear,experts");
    const double exact = train(stagecoach_on(0) + training)["steps"][0]["loss"];
    for (const std::string options : {"--precision bf16", "--precision int8", "--base-bits 4"}) {
      INFO(name, " ", options);
      const Json lone = train(stagecoach_on(0) + training + flags(options + " --threads 3"));
      CHECK(std::abs(lone["steps"][0]["loss"].get<double>() / exact - 1) < 0.02);
      CHECK(train(stagecoach_on(2) + training + flags(options))["weights_hash"] == lone["weights_hash"]);
    }
  }
}

TEST_CASE("a quantization that the config misstates, or that is not implemented, is refused by name") {
  const auto check_refusal = [](const std::string& name, const Json& scheme, const Words& parts) {
    const Scratch folder;
    fs::copy(oracle(name) + "/model", folder.path());
    Json config = read_json_object(folder / "config.json");
    config["quantization_config"] = scheme;
    folder.write("config.json", config.dump());
    check_failure(run(scoring(folder.path())), 2, parts);
  };
  check_refusal("qwen3.5-moe-fp8", {{"quant_method", "gptq"}}, {"quant_method", "mxfp4 and fp8"});
  check_refusal("qwen3.5-moe-fp8", {{"quant_method", "mxfp4"}}, {"quant_method", "qwen3_5_moe_text"});
  check_refusal("qwen3.5-moe-fp8", {{"quant_method", "fp8"}}, {"weight_scale_inv", "config.json asks for"});
  check_refusal("qwen3.5-moe-fp8", nullptr, {"weight_scale_inv", "quantization_config"});
  check_refusal("gpt-oss-mxfp4", nullptr, {"down_proj_blocks", "quantization_config"});
}

}  // namespace stagecoach::test
