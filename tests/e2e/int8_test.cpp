#include <fmt/core.h>

#include "base/architecture.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"
#include "kernels/cpu.h"
#include "kernels/engine.h"

namespace stagecoach::test {
namespace {

Words in_int8() { return flags("--precision int8"); }

double drift(const Json& found, const Json& expected) {
  return std::abs(found.get<double>() / expected.get<double>() - 1);
}

}  // namespace

TEST_CASE("int8 stays within 0.5% of PyTorch's float32 loss and 5% of its gradient norm") {
  for (const char* name : {"gpt2-tied", "llama-bias", "gpt-neox", "gemma2", "olmoe"}) {
    check_int8_steps(train(stagecoach_on(0) + oracle_training(name) + in_int8()), name);
  }
  for (const auto& [adapter, base] : {std::pair{"lora-gpt2", "gpt2-tied"}, {"lora-llama-bf16", "llama-bf16"}}) {
    check_int8_steps(train(stagecoach_on(0) + oracle_training(base) + in_int8() + flags("--lora-rank 3 --lora-init") +
                           Words{oracle(adapter) + "/adapter"}),
                     adapter);
  }
}

// Its gradient is ill-conditioned: even bf16 changes the norm ninefold on some batches. So only the loss is compared.
TEST_CASE("int8 stays within 0.5% of the tiny Qwen3.5's loss") {
  const Json answers = Json::parse(contents_of(oracle("qwen3.5/steps.json")));
  const Json steps = train(stagecoach_on(0) + oracle_training("qwen3.5") + in_int8())["steps"];
  for (size_t index = 0; index < answers.size(); ++index)
    CHECK(drift(steps[index]["loss"], answers[index]["loss"]) < 0.005);
}

TEST_CASE("every engine for 8 bits trains the same weights, and replicas keep them on any schedule") {
  const Words training = oracle_training("llama") + in_int8();
  const Json hash = train(stagecoach_on(0) + training)["weights_hash"];
  for (const Engine engine : kEngines) {
    if (precision_of(engine) != Precision::kInt8 || !can_run(engine)) continue;
    const Json report =
        train(Words{"env", fmt::format("STAGECOACH_INT8_ENGINE={}", to_string(engine))} + stagecoach_on(0) + training);
    CHECK(report["per_rank"][0]["products"] == to_string(engine));
    CHECK(report["weights_hash"] == hash);
  }
  const Words replicated = training + flags("--replicas 2");
  CHECK(train(stagecoach_on(2) + replicated)["weights_hash"] ==
        train(stagecoach_on(4) + replicated + flags("--schedule zb-h1"))["weights_hash"]);
}

TEST_CASE("eval and generate in int8 are near float32, whatever the batch") {
  for (const char* name : {"gpt2-tied", "llama-bf16", "olmoe"}) {
    const Words model{"--model", oracle(name) + "/model"};
    const Words evaluating = Words{"eval", "--data", oracle("text.txt")} + model;
    const Json loss = json_of(stagecoach_on(0) + evaluating)["loss"];
    const Json rounded = json_of(stagecoach_on(2) + evaluating + in_int8())["loss"];
    CHECK(rounded != loss);
    CHECK(drift(rounded, loss) < 0.005);
    const Scratch scratch;
    const Words prompts{"--data", scratch.write("prompts.txt", "The coach\nAt dawn the\nA\n")};
    const Words generating = flags("generate --temperature 1 --seed 3 --max-tokens 9") + model + prompts + in_int8();
    CHECK(output_of(stagecoach_on(0) + generating + flags("--batch-size 1")) ==
          output_of(stagecoach_on(2) + generating));
  }
}

TEST_CASE("a LoRA run may change to int8 and back, since its base is still the same") {
  const SavedRun lora(flags("--lora-rank 2"));
  lora.launch({0, flags("--steps 2")});
  CHECK(lora.launch({2, in_int8() + flags("--steps 3")})["precision"] == "int8");
  CHECK(lora.launch({0, flags("--steps 4")})["precision"] == "f32");
}

TEST_CASE("a snapshot records its engines, and a resume keeps them") {
  // It is what auto would add to int8 on a CPU without bfloat16.
  const Words plain_cpu{"env", "STAGECOACH_BF16_ENGINE=rounded"};
  const SavedRun moved(in_int8());
  train(plain_cpu + moved.command({0, flags("--steps 2")}));
  const Json resumed = moved.launch({0, flags("--steps 4")});
  const Json engines = read_json_object(moved.snapshot(4) / "manifest.json")["state"]["engines"];
  CHECK(engines == Json{{"floats", "f32"}, {"small", "f32"}, {"integers", to_string(engine_for(Precision::kInt8))}});
  const SavedRun whole(in_int8());
  CHECK(train(plain_cpu + whole.command({0, flags("--steps 4")}))["weights_hash"] == resumed["weights_hash"]);
}

TEST_CASE("plan and the start of a run say what int8 would save") {
  const Words job = flags("--model gpt-small --batch-size 1 --seq-len 256 --steps 1 --precision f32");
  const Json plan = json_of(stagecoach_on(0) + Words{"plan"} + job);
  const bool saves = engine_for(Precision::kInt8) != Engine::kWideCodes || !(kArm || simd_name().starts_with("AVX3"));
  CHECK((plan["int8_step_seconds"] < 0.9 * plan["step_seconds"].get<double>()) == saves);
  const std::string advice = "--precision int8 would save about";
  CHECK(contains(output_of(stagecoach_on(0) + Words{"plan"} + job), advice) == saves);
  CHECK(contains(output_of(stagecoach_on(0) + Words{"train", "--no-save", "--data", oracle("text.txt")} + job),
                 advice) == saves);
  CHECK(!contains(output_of(stagecoach_on(0) + Words{"plan"} + job + in_int8()), advice));
}

}  // namespace stagecoach::test
