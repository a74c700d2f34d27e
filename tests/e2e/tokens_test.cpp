#include <doctest/doctest.h>

#include "e2e/commands.h"
#include "e2e/model_copy.h"

namespace stagecoach::test {

TEST_CASE("trained rows of tokens give peft's steps, one hash, and an export that holds them") {
  for (const auto& cases :
       std::map<std::string, std::string>{{"tokens-tied", "gpt2-tied"}, {"tokens-untied", "qwen3"}}) {
    const std::string& name = cases.first;
    INFO(name);
    const Scratch out;
    const Words training =
        oracle_training(cases.second) + Words{"--lora-rank", "3", "--lora-init", oracle(name + "/adapter")};
    const Json report = train(stagecoach_on(3) + training + Words{"--out", out / "run", "--schedule", "zb-h1"});
    check_steps(report, name);
    check_trained(out / "run/adapter/adapter_model.safetensors", name);
    check_gradients(first_gradients(stagecoach_on(2) + training), name);
    const Words parts = training + Words{"--out", out / "parts", "--resume"};
    train(stagecoach_on(0) + parts + flags("--steps 1 --threads 3"));
    CHECK(train(stagecoach_on(2) + parts + flags("--schedule zb-v"))["weights_hash"] == report["weights_hash"]);
    output_of(stagecoach_on(0) + Words{"export", out / "parts", "--out", out / "again"});
    CHECK(read_weights(out / "again/model.safetensors") == read_weights(out / "run/model/model.safetensors"));

    const auto loss = [&](const char* model) {
      return json_of(stagecoach_on(0) +
                     Words{"eval", "--model", out / model, "--data", oracle("text.txt"), "--seq-len", "19"})["loss"]
          .get<double>();
    };
    CHECK(std::abs(loss("run/adapter") - loss("run/model")) < 1e-5);
    check_failure(run(stagecoach_on(0) + training + flags("--train-tokens x")), 2, {"--train-tokens", "'e'"});
  }
}

TEST_CASE("a base model with a blank end of turn learns to stop only when its rows are trained, and is told so") {
  FolderCopy base("qwen3/model");
  Json vocabulary;
  for (char letter = 'a'; letter <= 'z'; ++letter) vocabulary[std::string(1, letter)] = letter - 'a';
  vocabulary["Ċ"] = 26;
  vocabulary["<|im_start|>"] = 27;
  vocabulary["<|im_end|>"] = 28;
  const Json added = Json::array({{{"id", 27}, {"content", "<|im_start|>"}, {"special", true}},
                                  {{"id", 28}, {"content", "<|im_end|>"}, {"special", true}}});
  base.scratch().write("tokenizer.json",
                       dump_json({{"added_tokens", added},
                                  {"pre_tokenizer", {{"type", "ByteLevel"}, {"add_prefix_space", false}}},
                                  {"decoder", {{"type", "ByteLevel"}}},
                                  {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::array()}}}}));
  const size_t width = base.shapes.at("lm_head.weight")[1];
  std::ranges::fill(std::span(base.tensors.at("lm_head.weight")).subspan(28 * width, width), 0.0F);
  base.save();
  const Scratch out;
  const fs::path data = out.write("pairs.csv", "prompt,completion\nup,ab\ndown,cd\n");
  const Words training = stagecoach_on(0) + Words{"train", "--model", base.path(), "--data", data} +
                         flags("--as-chat --chat-template chatml --lora-rank 4 --steps 150 --lr 1e-2 --threads 1") +
                         flags("--lr-schedule constant");
  const auto match = [&](const char* model) {
    return json_of(stagecoach_on(0) +
                   Words{"eval", "--model", out / model, "--data", data, "--as-chat", "--generate"})["exact_match"];
  };
  const auto check_learns_to_stop = [&](const std::string& name, const Words& options, bool stops) {
    const Outcome outcome = run(training + options + Words{"--out", out / name});
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    CHECK(contains(outcome.err, "--train-tokens auto trains them") == !stops);
    CHECK(match((name + "/adapter").c_str()) == (stops ? 1.0 : 0.0));
  };
  check_learns_to_stop("frozen", flags("--train-tokens none"), false);
  check_learns_to_stop("auto", {}, true);
  CHECK(match("auto/model") == 1.0);
  CHECK(read_json_object(out / "auto/adapter/adapter_config.json")["trainable_token_indices"]["lm_head"] ==
        Json{27, 28});
  // The config now says that it stops there, so only its row shows that it cannot.
  base.set({{"eos_token_id", 28}});
  check_learns_to_stop("blank", {}, true);
  CHECK(read_json_object(out / "blank/adapter/adapter_config.json")["trainable_token_indices"]["lm_head"] ==
        Json::array({28}));
  check_failure(run(training + flags("--train-tokens <|end|>")), 2, {"<|end|>", "not one token"});
}

}  // namespace stagecoach::test
