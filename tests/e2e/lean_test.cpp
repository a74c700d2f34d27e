#include <doctest/doctest.h>

#include "e2e/commands.h"
#include "e2e/weights.h"

namespace stagecoach::test {
namespace {

/// Trains in one go on one rank, and then with a stop on other ranks, threads and schedules.
void check_splits_and_resume(const Words& training) {
  INFO(join(training, " "));
  const Scratch out;
  const Json whole = train(stagecoach_on(0) + training + Words{"--out", out / "whole"});
  const Words parts = training + Words{"--out", out / "parts", "--resume"};
  train(stagecoach_on(3) + parts + flags("--steps 2 --schedule zb-h1 --checkpoint-activations full"));
  CHECK(train(stagecoach_on(2) + parts + flags("--threads 3 --schedule zb-v"))["weights_hash"] ==
        whole["weights_hash"]);
  output_of(stagecoach_on(0) + Words{"export", out / "parts", "--out", out / "again"});
  const Weights expected = read_weights(out / "whole/model/model.safetensors");
  CHECK(read_weights(out / "parts/model/model.safetensors") == expected);
  CHECK(read_weights(out / "again/model.safetensors") == expected);
}

double final_loss(const Json& report) {
  double sum = 0;
  for (size_t back = 1; back <= 20; ++back) {
    sum += report["steps"][report["steps"].size() - back]["loss"].get<double>() / 20;
  }
  return sum;
}

}  // namespace

TEST_CASE("a quantized base and 8-bit moments keep one hash under any split, and across a resume") {
  check_splits_and_resume(oracle_training("llama-bf16") + flags("--lora-rank 2 --base-bits 4"));
  check_splits_and_resume(oracle_training("gpt2-tied") + flags("--lora-rank 2 --base-bits 8 --precision bf16"));
  check_splits_and_resume(oracle_training("olmoe") + flags("--lora-rank 2 --base-bits 4 --optimizer adamw-8bit"));
  check_splits_and_resume(oracle_training("qwen3") + flags("--optimizer adamw-8bit"));
}

TEST_CASE("int8 keeps one hash under any split, and across a resume") {
  const Words int8 = flags("--precision int8");
  check_splits_and_resume(oracle_training("gpt2-tied") + int8 + flags("--dropout 0.1"));
  check_splits_and_resume(oracle_training("olmoe") + int8);
  check_splits_and_resume(oracle_training("llama-bf16") + int8 + flags("--lora-rank 2"));
  check_splits_and_resume(oracle_training("qwen3") + int8 + flags("--lora-rank 2 --base-bits 4"));
}

TEST_CASE("the merged export adds the adapter to the original weights, not the quantized ones") {
  const Scratch out;
  const Words training = stagecoach_on(2) + oracle_training("qwen3") + flags("--lora-rank 3 --lr 0") +
                         Words{"--lora-init", oracle("lora-qwen3/adapter")};
  const auto first_loss = [&](const std::string& name, const Words& options) {
    return train(training + options + Words{"--out", out / name})["steps"][0]["loss"].get<double>();
  };
  const double exact = first_loss("plain", {});
  const double with_8 = std::abs(first_loss("8", flags("--base-bits 8")) / exact - 1);
  CHECK((with_8 > 0 && with_8 < 0.005));
  CHECK(first_loss("int8", flags("--precision int8")) != exact);
  CHECK(read_weights(out / "int8/model/model.safetensors") == read_weights(out / "plain/model/model.safetensors"));
  CHECK(first_loss("4", flags("--base-bits 4")) != exact);
  CHECK(read_weights(out / "4/model/model.safetensors") == read_weights(out / "plain/model/model.safetensors"));
  check_failure(run(training + Words{"--out", out / "4", "--resume", "--base-bits", "8"}), 2, {"--base-bits was 4"});
  check_failure(run(stagecoach_on(0) + oracle_training("qwen3") + flags("--base-bits 4")), 2,
                {"--base-bits", "--lora-rank"});
}

TEST_CASE("400 steps with 8-bit moments end within 1% of AdamW's loss") {
  const Words training = stagecoach_on(0) + oracle_training("llama") + flags("--steps 400 --shuffle on");
  const double usual = final_loss(train(training));
  const double lean = final_loss(train(training + flags("--optimizer adamw-8bit")));
  CHECK(lean != usual);
  CHECK(std::abs(lean / usual - 1) < 0.01);
}

TEST_CASE("the budget holds with quantized weights, 8-bit moments and experts, and plan is near") {
  const Scratch scratch;
  scratch.write("mixture/config.json",
                R"({"model_type": "olmoe", "vocab_size": 256, "hidden_size": 256, "intermediate_size": 256,
    "num_hidden_layers": 2, "num_attention_heads": 4, "num_experts": 16, "num_experts_per_tok": 4, "eos_token_id": null})");
  const Words sizes = flags("--seq-len 128 --batch-size 2 --steps 1 --threads 1");
  for (const Words& job :
       {flags("--model llama-small --lora-rank 4 --base-bits 4"), flags("--model llama-small --optimizer adamw-8bit"),
        Words{"--from-scratch", "--model", scratch / "mixture"}}) {
    INFO(join(job, " "));
    const Json rank = train(
        stagecoach_on(0) +
        Words{"train", "--data", oracle("text.txt"), "--out", scratch / job.back().substr(job.back().size() - 1)} +
        sizes + job)["per_rank"][0];
    CHECK(rank["peak_rss_bytes"] <= rank["planned_rss_bytes"]);
    CHECK(rank["planned_rss_bytes"].get<size_t>() < rank["peak_rss_bytes"].get<size_t>() + 16 * kMiB);
  }
}

TEST_CASE("a model that does not fit is offered the smallest change first") {
  const Scratch scratch;
  scratch.write("config.json", R"({"model_type": "mistral", "dtype": "bfloat16"})");
  for (const auto& [budget, change] : std::map<std::string, std::string>{{"80GiB", "--optimizer adamw-8bit,"},
                                                                         {"20GiB", "--lora-rank 16,"},
                                                                         {"10GiB", "--lora-rank 16 --base-bits 8,"},
                                                                         {"6GiB", "--lora-rank 16 --base-bits 4,"}}) {
    const std::string said =
        output_of(stagecoach_on(0) + Words{"plan", "--model", scratch.path(), "--memory-budget", budget});
    INFO(said);
    CHECK(contains(said, "Use " + change));
  }
}

}  // namespace stagecoach::test
