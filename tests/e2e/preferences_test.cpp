#include <doctest/doctest.h>
#include <fmt/core.h>

#include "e2e/commands.h"
#include "e2e/weights.h"

namespace stagecoach::test {
namespace {

Words dpo_training(bool lora) {
  const Words sizes = flags("--seq-len 64 --dpo-beta 0.5 --microbatch-size 2");
  if (!lora) return oracle_training("llama", "dpo/pairs.jsonl") + sizes;
  return oracle_training("qwen3", "dpo-lora/pairs.jsonl") + sizes + flags("--lora-rank 3 --lora-init") +
         Words{oracle("lora-qwen3/adapter")};
}

}  // namespace

TEST_CASE("DPO gives the paper's loss, gradients and rewards, in full and with LoRA") {
  for (const bool lora : {false, true}) {
    const std::string answers = lora ? "dpo-lora" : "dpo";
    INFO(answers);
    const Json report = train(stagecoach_on(2) + dpo_training(lora));
    check_steps(report, answers);
    check_gradients(first_gradients(stagecoach_on(2) + dpo_training(lora)), answers);
    const Json rewards = parse_json(read_bytes(oracle(answers + "/rewards.json"), kMiB), "rewards.json");
    for (size_t index = 0; index < rewards.size(); ++index) {
      const Json& step = report["steps"][index];
      CHECK(step["batch_size"] == 7);
      CHECK(std::abs(step["reward_margin"].get<double>() - rewards[index]["margin"].get<double>()) < 1e-4);
      CHECK(std::abs(step["reward_accuracy"].get<double>() - rewards[index]["accuracy"].get<double>()) < 1e-6);
    }
    check_steps(train(stagecoach_on(4) + dpo_training(lora) + flags("--replicas 2")), answers);
    check_steps(train(stagecoach_on(4) + dpo_training(lora) + flags("--head-slices 4 --schedule zb-v")), answers);
  }
}

TEST_CASE("DPO keeps one hash under every schedule, and across resumes with and without its cache") {
  const Words training = dpo_training(false) + flags("--shuffle on --val-split 3 --steps 5 --batch-size 4");
  const Json whole = train(stagecoach_on(0) + training);
  CHECK(std::abs(whole["validation"][0]["loss"].get<double>() - std::log(2.0)) < 1e-12);
  for (const char* schedule : {"gpipe", "1f1b", "interleaved", "zb-h1", "zb-v"}) {
    CHECK(train(stagecoach_on(2) + training + Words{"--schedule", schedule})["weights_hash"] == whole["weights_hash"]);
  }
  const Scratch out;
  const Words parts = training + Words{"--out", out.path(), "--resume"};
  train(stagecoach_on(3) + parts + flags("--steps 1 --checkpoint-activations full"));
  train(stagecoach_on(0) + parts + flags("--steps 3 --threads 3"));
  check_failure(run(stagecoach_on(0) + parts + flags("--dpo-beta 0.2")), 2, {"--dpo-beta was 0.5"});
  const fs::path cache = out / "snapshots/training.reference";
  out.write("snapshots/training.reference", std::string(fs::file_size(cache), 'x'));
  const Json resumed = train(stagecoach_on(2) + parts);
  CHECK(resumed["weights_hash"] == whole["weights_hash"]);
  CHECK(resumed["steps"][1]["reward_margin"] == whole["steps"][1]["reward_margin"]);
}

TEST_CASE("DPO's cached reference serves only a launch that would measure the same") {
  const Scratch out;
  // With no update, the loss is ln 2 exactly if the reference is of this very model.
  const Words training = stagecoach_on(0) + dpo_training(false) + flags("--lr 0 --resume --out") + Words{out.path()};
  train(training + flags("--steps 2"));
  CHECK(!contains(run(training + flags("--steps 2 --threads 2")).err, "reference"));
  CHECK(contains(run(training + flags("--steps 2 --microbatch-size 1")).err, "reference"));
  train(training + flags("--steps 30"));
  const Json report = train(training + flags("--steps 31 --precision bf16"));
  CHECK(std::abs(report["steps"][30]["loss"].get<double>() - std::log(2.0)) < 1e-6);
}

TEST_CASE("every shape of a preference gives the same two sequences, and a doubtful one is refused") {
  const Scratch scratch;
  const auto preview = [&](const std::string& name, const std::string& contents, const Words& options = {}) {
    return run(stagecoach_on(0) +
               Words{"tokenize", "--model", "llama-tiny", "--preview", "1", "--data", scratch.write(name, contents)} +
               options);
  };
  const Words chatml = flags("--chat-template chatml");
  const std::string expected = preview("a.csv", "Prompt,Chosen,Rejected\nHi,Yes,No\n", chatml + Words{"--as-chat"}).out;
  CHECK(contains(expected, "1 pair"));
  CHECK(contains(expected, "[[Yes<|im_end|>]]"));
  CHECK(contains(expected, "[[No<|im_end|>]]"));
  const std::string hi = R"({"role": "user", "content": "Hi"})";
  const std::string yes = R"({"role": "assistant", "content": "Yes"})";
  const std::string no = R"({"role": "assistant", "content": "No"})";
  const std::string whole = fmt::format(R"("chosen": [{0}, {1}], "rejected": [{0}, {2}])", hi, yes, no);
  for (
      const std::string& members : Words{
          fmt::format(R"("prompt": [{}], "chosen": [{}], "rejected": [{}])", hi, yes, no), whole,
          whole + R"(, "prompt": "Hi")", R"("instruction": "Hi", "input": "", "chosen": "Yes", "rejected": "No")",
          R"("conversations": [{"from": "human", "value": "Hi"}], "chosen": {"from": "gpt", "value": "Yes"}, "rejected": {"from": "gpt", "value": "No"})"}) {
    INFO(members);
    CHECK(preview("a.jsonl", "{" + members + "}", chatml).out == expected);
  }
  CHECK(
      preview("b.csv", "q,a,b\nHi,Yes,No\n", chatml + flags("--as-chat --columns prompt=q,chosen=a,rejected=b")).out ==
      expected);
  CHECK(contains(
      preview("a.jsonl",
              R"({"chosen": "\n\nHuman: Hi\n\nAssistant: No way", "rejected": "\n\nHuman: Hi\n\nAssistant: No"})")
          .out,
      "Assistant:[[ No way]]"));

  check_failure(preview("a.jsonl", R"({"question": "Hi", "chosen": "The one", "rejected": "The other"})"), 2,
                {"no prompt", "question"});
  check_failure(preview("a.jsonl", "{" + whole + R"(, "prompt": "Bye"})", chatml), 2, {"is not in them"});
  check_failure(preview("a.csv", "prompt,chosen,rejected\nHi,Yes,No\nHi,Yes,\n"), 2, {"line 3", "rejected"});
  check_failure(preview("a.csv", "prompt,chosen,rejected\nHi,Yes,Yes\n"), 2, {"two answers that differ"});
  check_failure(preview("a.jsonl", R"({"prompt": "a", "chosen": "b", "rejected": "c"})"
                                   "\n"
                                   R"({"prompt": "a", "completion": "b"})"),
                2, {"line 2", "mixed"});
}

TEST_CASE("eval of preferences gives the chosen answers' loss, and how far they are preferred") {
  const Scratch scratch;
  const auto measure = [&](size_t ranks, std::string_view rows, const char* columns) {
    return json_of(stagecoach_on(ranks) + Words{"eval", "--model", oracle("llama/model"), "--data",
                                                scratch.write("a.csv", "q,a,b\n" + std::string(rows)), "--columns",
                                                columns, "--batch-size", "2"});
  };
  const auto log_prob = [](const Json& result) {
    return -result["loss"].get<double>() * result["tokens"].get<double>();
  };
  const std::string_view rows = "Hi,Yes,Not at all\nWhy,A long reason,No\nWho,Me,Somebody else\n";
  const Json pairs = measure(2, rows, "prompt=q,chosen=a,rejected=b");
  const Json chosen = measure(0, rows, "prompt=q,completion=a");
  CHECK(pairs["tokens"] == chosen["tokens"]);
  CHECK(std::abs(log_prob(pairs) - log_prob(chosen)) < 1e-3);
  CHECK(std::abs(3 * pairs["preference_margin"].get<double>() - log_prob(chosen) +
                 log_prob(measure(0, rows, "prompt=q,completion=b"))) < 1e-3);
  // To a model that knows nothing, the shorter answer is the likelier.
  CHECK(pairs["preference_accuracy"] == 2.0 / 3);
}

}  // namespace stagecoach::test
