// Generating through a pipeline, and several answers for each prompt.

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <set>

#include "e2e/commands.h"
#include "e2e/encoders.h"

namespace stagecoach::test {
namespace {

Words answering(std::string_view model) {
  return Words{"generate", "--model", oracle(model) + "/model", "--data", oracle("examples/examples.jsonl")} +
         flags("--max-tokens 9 --threads 1");
}

std::vector<Json> lines_of(const std::string& text) {
  std::vector<Json> lines;
  for (const std::string_view line : split(trim(text), '\n')) lines.push_back(parse_json(line, "a line"));
  return lines;
}

}  // namespace

TEST_CASE("a pipeline samples the answers of one rank, in every kind of model") {
  for (const char* model : {"gpt2-tied", "gemma4", "qwen3.5", "lfm2-moe", "gpt-oss-mxfp4", "phi3"}) {
    INFO(model);
    const Words command = answering(model) + flags("--samples 2 --top-k 0");
    const std::string alone = output_of(stagecoach_on(0) + command);
    CHECK(lines_of(alone).size() == 42);
    CHECK(output_of(stagecoach_on(3) + command + flags("--replicas 1 --batch-size 5")) == alone);
  }
  const Words command = answering("gemma4") + flags("--temperature 1 --precision int8");
  const std::string alone = output_of(stagecoach_on(0) + command);
  CHECK(output_of(stagecoach_on(4, over_tcp()) + command + flags("--replicas 2 --batch-size 1")) == alone);
  CHECK(output_of(stagecoach_on(9) + command + flags("--replicas 1")) == alone);
}

TEST_CASE("a model that exceeds one rank's budget answers on three, as on one rank with room") {
  const Scratch folder;
  folder.write("model/config.json", R"({"model_type": "llama", "vocab_size": 256, "hidden_size": 512,
      "intermediate_size": 1536, "num_hidden_layers": 9, "num_attention_heads": 4, "tie_word_embeddings": true})");
  const Words model = Words{"--model", folder / "model"} + flags("--from-scratch --threads 1 --max-tokens 4");
  const Words data{"--data", folder.write("a.csv", "prompt,completion\nup,yes\ndown,no\nleft and right,maybe\n")};
  const Words tight = flags("--memory-budget 100MiB");
  for (const Words& command : {Words{"generate"} + model + data, Words{"generate", "--prompt", "up"} + model}) {
    check_failure(run(stagecoach_on(0) + command + tight), 2, {"does not fit 1 rank", "--memory-budget"});
    const Outcome split = run(stagecoach_on(3) + command + tight);
    CHECK(contains(split.err, "split over 3 ranks"));
    CHECK(split.out == output_of(stagecoach_on(1) + command));
    // With room, each rank has a copy.
    CHECK(!contains(run(stagecoach_on(3) + command).err, "split over"));
  }
  const Words scoring = Words{"eval", "--generate"} + model + data;
  CHECK(json_of(stagecoach_on(4) + scoring + tight) == json_of(stagecoach_on(0) + scoring));
}

TEST_CASE("a chat on standard input goes through a pipeline") {
  const Words chat = flags("generate --model llama-tiny --chat --chat-template chatml --max-tokens 5 --threads 1");
  CHECK(output_of(stagecoach_on(2) + chat + flags("--replicas 1"), "hello\nand then?\n") ==
        output_of(stagecoach_on(1) + chat, "hello\nand then?\n"));
}

TEST_CASE("--samples gives different answers, of which the first is the one without it, and resumes by whole records") {
  const Scratch out;
  const std::vector<Json> single =
      lines_of(output_of(stagecoach_on(0) + answering("llama") + flags("--temperature 1")));
  const Words command = stagecoach_on(2) + answering("llama") + flags("--samples 3 --out") + Words{out / "a.jsonl"};
  output_of(command);
  const std::string whole = read_bytes(out / "a.jsonl", kMiB);
  const std::vector<Json> lines = lines_of(whole);
  REQUIRE(lines.size() == 3 * single.size());
  for (size_t record = 0; record < single.size(); ++record) {
    CHECK(lines[3 * record] == single[record]);
    CHECK(lines[3 * record + 2]["prompt"] == single[record]["prompt"]);
    CHECK(std::set{lines[3 * record], lines[3 * record + 1], lines[3 * record + 2]}.size() == 3);
  }

  // A kill has left one answer and a half of a further record.
  std::string first;
  for (const std::string_view line : split(read_bytes(oracle("examples/examples.jsonl"), kMiB), '\n')) {
    if (std::ranges::count(first, '\n') < 4) first += std::string(line) + "\n";
  }
  Words start = stagecoach_on(0) + Words{"generate", "--model", oracle("llama/model"), "--out", out / "b.jsonl"} +
                flags("--max-tokens 9 --threads 1 --samples 3 --resume --data");
  output_of(start + Words{out.write("first.jsonl", first)});
  const size_t done = fs::file_size(out / "b.jsonl");
  out.write("b.jsonl", whole.substr(0, whole.find('\n', done) + 20));
  CHECK(contains(run(start + Words{oracle("examples/examples.jsonl")}).err, "Keeping the 12 answers"));
  CHECK(read_bytes(out / "b.jsonl", kMiB) == whole);
  check_failure(run(command + flags("--resume --samples 2")), 2, {"--samples was 3"});

  const Words lone =
      Words{"generate", "--model", oracle("llama/model")} + flags("--prompt up --max-tokens 5 --samples 4");
  const std::string answers = output_of(stagecoach_on(0) + lone);
  CHECK(lines_of(answers).size() == 4);
  CHECK(output_of(stagecoach_on(4) + lone + flags("--replicas 2 --threads 1")) == answers);
}

TEST_CASE("what generate writes trains as the examples that it holds") {
  const Scratch out;
  const auto hash_of = [&](const std::string& name, const std::string& lines, const std::string& options = "") {
    return train(stagecoach_on(0) +
                 flags("train --model llama-tiny --chat-template chatml --steps 1 --threads 1" + options) +
                 Words{"--data", out.write(name, lines)})["weights_hash"];
  };
  const Json expected = hash_of("clean.jsonl", R"({"prompt": "up", "completion": "- yes"})");
  const std::string rest = R"(, "output": "- yes", "confidence": 0.5, "finish_reason": "stop"})"
                           "\n";
  for (const std::string start :
       {R"({"prompt": "up")", R"({"prompt": "up", "completion": "no")", R"({"text": "up")",
        R"({"instruction": "up", "expected_output": "no")", R"({"messages": [{"role": "user", "content": "up"}])",
        R"({"messages": [{"role": "user", "content": "up"}, {"role": "assistant", "content": "no"}])"}) {
    INFO(start);
    const std::string whole = start + rest;
    CHECK(hash_of("written.jsonl", replace_all(whole, "stop", "length") + whole) == expected);
  }
  CHECK(hash_of("named.jsonl", R"({"question": "up")" + rest, " --columns prompt=question") == expected);
  CHECK(hash_of("written.csv",
                "\xef\xbb\xbfprompt,output,confidence,finish_reason\nup,'- yes,0.5,stop\nup,,1,stop\n") == expected);
  check_failure(run(stagecoach_on(0) + flags("train --model llama-tiny --data") +
                    Words{out.write("cut.jsonl", R"({"prompt": "up")" + replace_all(rest, "stop", "length"))}),
                2, {"cut short", "--max-tokens"});
  const std::string gold = R"({"prompt": "down", "completion": "no"})";
  CHECK(hash_of("mixed.jsonl", R"({"prompt": "up")" + rest + gold) ==
        hash_of("both.jsonl", R"({"prompt": "up", "completion": "- yes"})"
                              "\n" +
                                  gold));
  CHECK(hash_of("own.jsonl", R"({"prompt": "up", "right": "no")" + rest, " --columns completion=right") != expected);
}

TEST_CASE("what generate wrote wins over the answers in a column that the model remembers") {
  const Scratch out;
  const auto check = [&](const std::string& model, const std::string& columns) {
    const Scratch first;
    const Words brief = flags("--steps 1 --threads 1 --data");
    train(stagecoach_on(0) + Words{"train", "--model", model, "--columns", columns, "--out", first.path()} + brief +
          Words{out.write("a.csv", "question,answer\nup,yes\ndown,no\n")});
    const auto hash_of = [&](const std::string& rows) {
      return train(stagecoach_on(0) + Words{"train", "--model", first / "model"} + brief +
                   Words{out.write("b.csv", rows)})["weights_hash"];
    };
    CHECK(hash_of("question,answer,output,confidence,finish_reason\nup,yes,no,1,stop\ndown,no,yes,1,stop\n") ==
          hash_of("question,answer\nup,no\ndown,yes\n"));
  };
  check(oracle("llama/model"), "prompt=question,completion=answer");
  check(encoder_fixture("bert-embed/model"), "text=question,label=answer");
}

TEST_CASE("a lone prompt whose KV cache does not fit is refused, or gets a pipeline") {
  const Scratch folder;
  folder.write("model/config.json", R"({"model_type": "llama", "vocab_size": 256, "hidden_size": 32, "head_dim": 512,
      "intermediate_size": 32, "num_hidden_layers": 60, "num_attention_heads": 1, "max_position_embeddings": 1024})");
  const Words command = Words{"generate", "--model", folder / "model"} +
                        flags("--from-scratch --threads 1 --max-tokens 1 --memory-budget 160MiB");
  const std::string prompt(600, 'a');
  check_failure(run(stagecoach_on(0) + command + Words{"--prompt", prompt}), 2, {"KV cache", "--memory-budget"});
  CHECK(contains(run(stagecoach_on(3) + command + Words{"--prompt", prompt}).err, "split over 3 ranks"));
  check_failure(Process(stagecoach_on(0) + command + flags("--chat --chat-template chatml"), prompt + "\n").finish(), 2,
                {"KV cache", "--memory-budget"});
}

}  // namespace stagecoach::test
