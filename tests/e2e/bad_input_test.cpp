#include <doctest/doctest.h>

#include "e2e/commands.h"

namespace stagecoach::test {
namespace {

/// Options to add to a good command, and what the message must hold.
using Refusals = std::vector<std::pair<Words, Words>>;

/// Each ends with status 2 and one message, before any step, and leaves an earlier report as it was.
void check_refused(size_t ranks, const Refusals& refusals, const Words& data = {"--data", oracle("text.txt")}) {
  const Scratch scratch;
  const Words training = stagecoach_on(ranks) + Words{"train", "--model", oracle("llama/model")} + data +
                         Words{"--out", scratch / "run", "--report", scratch.write("report.json", "mine")};
  for (const auto& refusal : refusals) {
    INFO(join(refusal.first, " "));
    const Outcome outcome = run(training + refusal.first);
    check_failure(outcome, 2, refusal.second);
    CHECK(!contains(outcome.out, "step 1"));
    CHECK(!fs::exists(scratch / "run"));
    CHECK(read_bytes(scratch / "report.json", kKiB) == "mine");
  }
}

/// `--model`, with a copy of the Llama fixture in which `file` has other contents.
Words altered_model(const Scratch& scratch, const std::string& name, const std::string& file,
                    std::string_view contents) {
  fs::copy(oracle("llama/model"), scratch / name);
  fs::remove(scratch / name / file);
  return {"--model", scratch.write(name + "/" + file, contents).parent_path()};
}

}  // namespace

TEST_CASE("bad options are refused with the values that would work") {
  check_refused(0,
                {{flags("--lr -1"), {"--lr", "-1", "0 or more"}},
                 {flags("--lr nan"), {"--lr", "nan"}},
                 {flags("--clip inf"), {"--clip", "inf"}},
                 {flags("--steps -3"), {"--steps", "-3", "from 1"}},
                 {flags("--batch-size 0"), {"--batch-size", "from 1"}},
                 {flags("--batch-size 99999999999999999999"), {"--batch-size"}},
                 {flags("--dropout 1"), {"--dropout", "below 1"}},
                 {flags("--betas 0.9"), {"--betas", "0.9,0.95"}},
                 {flags("--memory-budget lots"), {"--memory-budget", "4GiB"}},
                 {flags("--lr-schedule steep"), {"--lr-schedule", "cosine"}},
                 {flags("--lr 1e-4 --min-lr 1e-3"), {"--min-lr", "0.0001"}},
                 {flags("--steps 2 --epochs 2"), {"--steps", "--epochs"}},
                 {flags("--eval-every 2"), {"--eval-every", "--val-data"}},
                 {flags("--dynamic-batching global --batch-size 8 --max-batch-size 4"), {"--max-batch-size 4"}},
                 {flags("--lora-rank 2 --lora-targets c_attn"), {"--lora-targets", "c_attn", "q_proj"}},
                 {{"--lora-rank", "2", "--lora-init", oracle("lora-qwen3/adapter")}, {"adapter_config", "--lora-rank"}},
                 {flags("--lora-rank 3 --lora-targets q_proj --lora-init") +
                      Words{oracle("lora-qwen3/adapter"), "--model", oracle("qwen3/model")},
                  {"down_proj", "--lora-targets"}},
                 {{"--model", oracle("lora-qwen3/adapter")}, {"a LoRA adapter", "--lora-init"}},
                 {{"--val-data", ""}, {"--val-data cannot be ''"}},
                 {flags("-n 2"), {"--ranks"}},
                 {flags("--sedd 1"), {"--sedd", "Did you mean --seed?"}},
                 {flags("--learning_rate 1"), {"Did you mean --lr?"}},
                 {flags("--steps"), {"--steps needs a value"}},
                 {flags("--steps --resume"), {"--steps needs a value"}},
                 {flags("--steps 2 3"), {"3 belongs to no option"}}});
  check_failure(run(stagecoach_on(0) + flags("trian")), 2, {"Did you mean train?"});
  check_failure(run(stagecoach_on(0) + flags("train --model gpt-tiny")), 2, {"--data"});
  check_failure(run(stagecoach_on(0) + flags("generate --model gpt-tiny")), 2, {"--prompt"});
}

TEST_CASE("under mpirun a refusal is one message, whichever rank finds the fault") {
  const Scratch scratch;
  const std::string weights = read_bytes(oracle("llama/model/model.safetensors"), kMiB);
  check_refused(3, {{flags("--schedule zigzag"), {"--schedule zigzag", "1f1b", "zb-v"}},
                    {flags("--lr -1"), {"--lr"}},
                    {flags("--seq-len 65"), {"--seq-len 65", "config.json", "64 or less"}},
                    {flags("--partition 1,1,1"), {"--partition 1,1,1", "add up to 4"}},
                    {flags("--partition 2,2"), {"--partition 2,2", "3 numbers"}},
                    {flags("--schedule interleaved --chunks 4"), {"12 stages", "at most 2 ranks"}},
                    {flags("--memory-budget 5MiB"), {"--memory-budget", "rank ", "5242880 bytes"}},
                    {{"--data", scratch / "missing.txt"}, {"missing.txt", "No such file"}},
                    {{"--out", scratch.write("file", "") / "run"}, {"--out", "cannot be written"}},
                    {altered_model(scratch, "cut", "model.safetensors", weights.substr(0, weights.size() - 4)),
                     {"model.safetensors", "cut short"}}});
  const fs::path small = scratch.write(
      "small/config.json", R"({"model_type": "gpt2", "vocab_size": 256, "n_layer": 1, "n_embd": 8, "n_head": 1})");
  check_refused(5, {{{"--model", small.parent_path(), "--from-scratch"}, {"5 ranks", "at most 4 ranks"}}});
}

TEST_CASE("bad data is refused by file and place") {
  const Scratch scratch;
  const auto data = [&](std::string_view name, std::string_view contents) {
    return Words{"--data", scratch.write(name, contents)};
  };
  const std::string example = R"({"prompt": "a", "completion": "b"})"
                              "\n";
  check_refused(
      0,
      {{data("empty.txt", ""), {"empty.txt", "empty"}},
       {data("short.txt", "Too short."), {"short.txt", "too short", "--seq-len 9 or less"}},
       {{"--data", scratch.write("nothing/.hidden", "a").parent_path()}, {"is a folder that holds no data"}},
       {data("latin.txt", "one\ncaf\xe9 au lait\n"), {"latin.txt, line 2", "UTF-8"}},
       {data("broken.jsonl", example + "{\"prompt\": \n"), {"broken.jsonl, line 2", "not valid JSON"}},
       {data("deep.jsonl", std::string(1000, '[')), {"deep.jsonl, line 1", "limit"}},
       {data("half.jsonl", example + R"({"prompt": "a"})"), {"half.jsonl, line 2", "\"completion\""}},
       {data("number.jsonl", R"({"prompt": 7, "completion": ""})"), {"number.jsonl, line 1", "\"prompt\"", "string"}},
       {data("keys.jsonl", R"({"question": "a"})"), {"keys.jsonl, line 1", "question"}},
       {data("role.jsonl", R"({"messages": [{"role": "bot", "content": ""}]})"), {"role.jsonl, line 1", "\"role\""}},
       {data("chat.jsonl", R"({"messages": [{"role": "user", "content": "a"}]})"), {"--chat-template", "chatml"}},
       {data("mixed.jsonl", example + R"({"text": "a"})"), {"mixed.jsonl, line 2"}},
       {data("ids.bin", packed(std::vector<std::uint64_t>(99, 7), 2) + packed({256}, 2)),
        {"ids.bin", "offset 198", "vocabulary of 256"}},
       {data("odd.bin", "abc"), {"odd.bin", "3 bytes"}},
       {data("cut.bin", packed({20240520, 1, 500}, 4) + std::string(1100, '\0')), {"cut.bin", "500 tokens"}},
       {{"--data", oracle("text.txt"), "--val-data", scratch.write("held.txt", "")}, {"--val-data", "held.txt"}}},
      {});
}

TEST_CASE("a bad model is refused by file and setting") {
  const Scratch scratch;
  const std::string weights = read_bytes(oracle("llama/model/model.safetensors"), kMiB);
  size_t copies = 0;
  const auto with_file = [&](const std::string& file, std::string_view contents) {
    return altered_model(scratch, std::to_string(++copies), file, contents);
  };
  const auto with_config = [&](std::string_view changes) {
    Json config = read_json_object(oracle("llama/model/config.json"));
    config.update(parse_json(changes, "the changes"));
    return with_file("config.json", dump_json(config));
  };
  check_refused(
      0, {{flags("--model nowhere"), {"--model", "nowhere", "gpt-tiny"}},
          {{"--model", scratch.path()}, {"no config.json"}},
          {with_file("config.json", "{"), {"config.json", "not valid JSON"}},
          {with_file("model.safetensors", weights.substr(0, 100)), {"model.safetensors", "header"}},
          {with_file("model.safetensors", std::string(8, '\x7f') + weights), {"model.safetensors", "header claims"}},
          {with_file("tokenizer.json", R"({"model": {"type": "WordLevel", "vocab": {"a": 0}}})"),
           {"WordLevel", "token file"}},
          {with_config(R"({"model_type": "mamba"})"), {"model_type", "mamba", "llama"}},
          {with_config(R"({"rope_scaling": {"rope_type": "dynamic"}})"), {"rope_type", "dynamic", "yarn"}},
          {with_config(R"({"intermediate_size": 21})"), {"model.safetensors", "[21, 20]"}},
          {with_config(R"({"num_hidden_layers": 5})"), {"model.safetensors", "model.layers.4."}}});
}

TEST_CASE("no output replaces an input or the user's files") {
  const Scratch scratch;
  const std::string text = read_bytes(oracle("text.txt"), kMiB);
  const fs::path notes = scratch.write("notes.txt", text);
  const fs::path config = scratch.write("run.conf", "steps = 1\n");
  const fs::path mine = scratch.write("mine/model/keep.txt", "mine");
  fs::copy(oracle("llama-bf16/model"), scratch / "model");
  const fs::path shard = scratch / "model/model-00001-of-00003.safetensors";
  const std::string weights = read_bytes(shard, kMiB);
  check_refused(0,
                {{{"--report", notes}, {"--report", "would overwrite"}},
                 {{"--config", config, "--trace", config}, {"--trace", "would overwrite"}},
                 {{"--model", scratch / "model", "--html", shard}, {"--html", "would overwrite"}},
                 {{"--out", scratch / "new", "--report", scratch / "new/model"}, {"--report", "would overwrite"}},
                 {{"--report", scratch / "nowhere/r.json"}, {"--report", "cannot be written"}},
                 {{"--out", scratch / "mine"}, {"--out", "already holds"}},
                 {{"--model", scratch / "model", "--out", scratch.path()}, {"--out", "would replace"}}},
                {"--data", notes});
  check_failure(run(stagecoach_on(0) + Words{"tokenize", "--model", "gpt-tiny", "--data", notes, "--out", notes}), 2,
                {"--out", "notes.txt"});
  const fs::path csv = scratch.write("s.csv", "0F0,0B0\n");
  check_failure(run(stagecoach_on(0) + Words{"schedule", csv, "--svg", csv}), 2, {"--svg", "would overwrite"});
  CHECK(read_bytes(csv, kKiB) == "0F0,0B0\n");
  CHECK(read_bytes(notes, kMiB) == text);
  CHECK(read_bytes(config, kKiB) == "steps = 1\n");
  CHECK(read_bytes(shard, kMiB) == weights);
  CHECK(read_bytes(mine, kKiB) == "mine");
}

TEST_CASE("a loss that turns NaN stops the run at that step, and no model is written") {
  const Scratch out;
  check_failure(run(stagecoach_on(3) + oracle_training("gpt2-tied") + Words{"--lr", "1e30", "--out", out.path()}), 1,
                {"NaN", "step 2", "--lr"});
  CHECK(!fs::exists(out / "model"));
  CHECK(read_bytes(out / "status", kKiB) == "failed\n");
}

}  // namespace stagecoach::test
