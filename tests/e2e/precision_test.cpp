#include <fmt/core.h>

#include "e2e/commands.h"
#include "e2e/saved_run.h"
#include "kernels/engine.h"

namespace stagecoach::test {
namespace {

Words with_engine(Engine engine) { return {"env", fmt::format("STAGECOACH_BF16_ENGINE={}", to_string(engine))}; }

double figure(const Json& steps, size_t index, const char* key) { return steps[index][key].get<double>(); }

}  // namespace

TEST_CASE("bf16 stays within 0.2% of PyTorch's float32 loss and 2% of its gradient norm, on every engine") {
  for (const Engine engine : {Engine::kRounded, Engine::kDotPairs, Engine::kOneDnn, Engine::kAmx, Engine::kBfmmla}) {
    if (!can_run(engine)) continue;
    const Words launcher = with_engine(engine) + stagecoach_on(0);
    for (const char* name :
         {"gpt2-tied", "gpt2-untied", "llama", "llama-bias", "mistral", "qwen2", "qwen3", "llama-bf16"}) {
      INFO(std::string(name), " on ", to_string(engine));
      const Json report = train(launcher + oracle_training(name) + flags("--precision bf16"));
      check_bf16_steps(report, name);
      CHECK(report["per_rank"][0]["products"] == to_string(engine));
    }
    for (const auto& [adapter, base] :
         {std::pair{"lora-gpt2", "gpt2-tied"}, {"lora-qwen3", "qwen3"}, {"lora-llama-bf16", "llama-bf16"}}) {
      check_bf16_steps(train(launcher + oracle_training(base) + flags("--precision bf16 --lora-rank 3 --lora-init") +
                             Words{oracle(adapter) + "/adapter"}),
                       adapter);
    }
  }
}

TEST_CASE("400 steps of bf16 or int8 end within 1% of float32's loss") {
  const auto last_losses = [](const char* precision) {
    const Json report =
        train(stagecoach_on(0) + oracle_training("llama") + Words{"--steps", "400", "--precision", precision});
    double sum = 0;
    for (size_t index = 390; index < 400; ++index) sum += figure(report["steps"], index, "loss");
    CHECK(sum / 10 < 0.6 * figure(report["steps"], 0, "loss"));
    return sum;
  };
  const double exact = last_losses("f32");
  for (const char* precision : {"bf16", "int8"}) CHECK(std::abs(last_losses(precision) / exact - 1) < 0.01);
}

TEST_CASE("auto takes bf16 only where it is fast, and a CPU without the instructions says so") {
  const Words slow = with_engine(Engine::kRounded) + stagecoach_on(0);
  CHECK(train(slow + oracle_training("llama") + flags("--precision auto"))["precision"] == "f32");
  const Words model{"--model", oracle("llama/model"), "--precision", "bf16"};
  for (const Words& command : {oracle_training("llama") + model, Words{"eval", "--data", oracle("text.txt")} + model,
                               Words{"generate", "--prompt", "The"} + model}) {
    const Outcome outcome = run(slow + command);
    CHECK(outcome.status == 0);
    CHECK(contains(outcome.err, "has no fast bfloat16 instructions"));
  }

  const bool fast = engine_for(Precision::kBf16) != Engine::kRounded;
  CHECK(train(stagecoach_on(2) + oracle_training("llama") + flags("--precision auto"))["precision"] ==
        (fast ? "bf16" : "f32"));
  // A shell hides the command from the tests' own choice of f32.
  CHECK(train(Words{"sh", "-c", R"("$0" train "$@")"} + stagecoach_on(0) +
              Words{"--model", "gpt-tiny", "--data", oracle("text.txt")} +
              flags("--steps 1 --seq-len 8"))["precision"] == (fast ? "bf16" : "f32"));
  // One rank without them decides for all.
  const Words automatic = oracle_training("llama") + flags("--precision auto");
  const Scratch scratch;
  const Words report{"--report", scratch / "report.json"};
  output_of(stagecoach_on(1) + automatic + report + flags(": -n 1") + slow + automatic + report);
  CHECK(read_json_object(scratch / "report.json")["precision"] == "f32");
  check_failure(run(Words{"env", "STAGECOACH_BF16_ENGINE=quick"} + stagecoach_on(0) + automatic), 2,
                {"STAGECOACH_BF16_ENGINE=quick", "rounded"});
}

TEST_CASE("eval and generate in bf16 agree with float32") {
  for (const char* name : {"gpt2-tied", "llama", "llama-bf16"}) {
    const Words model{"--model", oracle(name) + "/model"};
    const Words evaluating = stagecoach_on(2) + Words{"eval", "--data", oracle("text.txt")} + model;
    const double loss = json_of(evaluating)["loss"];
    const double rounded = json_of(evaluating + flags("--precision bf16"))["loss"];
    CHECK(rounded != loss);
    CHECK(std::abs(rounded / loss - 1) < 0.002);
    const Words generating = stagecoach_on(0) + flags("generate --prompt The --temperature 0 --max-tokens 3") + model;
    CHECK(output_of(generating + flags("--precision bf16")) == output_of(generating));
  }
}

TEST_CASE("a resume keeps bf16's bits, and may change the precision") {
  const SavedRun same(flags("--precision bf16"));
  same.launch({2});
  same.check_resumes();

  const SavedRun changed;
  changed.launch({2});
  const Json report = changed.launch({0, flags("--precision bf16 --steps 5")});
  const Json expected = changed.unbroken({0, flags("--steps 5")});
  CHECK(report["weights_hash"] != expected["weights_hash"]);
  CHECK(std::abs(figure(report["steps"], 4, "loss") / figure(expected["steps"], 4, "loss") - 1) < 0.002);
}

TEST_CASE("a tight budget gives up the packed weights, and no bit changes") {
  Words sizes = flags("--model gpt-small --batch-size 2 --seq-len 32 --threads 1 --precision");
  SUBCASE("bf16") { sizes.emplace_back("bf16"); }
  SUBCASE("int8") { sizes.emplace_back("int8"); }
  const Words training = stagecoach_on(0) + Words{"train", "--data", oracle("text.txt"), "--steps", "2"} + sizes;
  const Json roomy = train(training);
  const size_t packed = roomy["per_rank"][0]["planned_rss_bytes"];
  const size_t budget = packed - roomy["parameters"].get<size_t>();
  const Json tight = train(training + Words{"--memory-budget", std::to_string(budget)});
  CHECK(tight["weights_hash"] == roomy["weights_hash"]);
  CHECK(tight["checkpointing"]["recomputations"] == 0);
  CHECK(tight["per_rank"][0]["peak_rss_bytes"] <= budget);
  CHECK(roomy["per_rank"][0]["peak_rss_bytes"] <= packed);
}

TEST_CASE("an OpenBLAS kernel that is slower than the CPU allows is named") {
  const Outcome outcome = run(Words{"env", "OPENBLAS_CORETYPE=Haswell"} + stagecoach_on(0) + oracle_training("llama"));
  CHECK(contains(outcome.err, "Unset OPENBLAS_CORETYPE") == contains(outcome.out, "AVX3"));
}

}  // namespace stagecoach::test
