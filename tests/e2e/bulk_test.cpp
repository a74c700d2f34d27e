#include <doctest/doctest.h>
#include <fmt/core.h>

#include <fstream>
#include <regex>
#include <thread>

#include "base/random.h"
#include "e2e/commands.h"

namespace stagecoach::test {
namespace {

/// Of many lengths, after a start that all share and that is longer than a piece.
Words drawn_prompts(size_t count) {
  Words prompts;
  for (size_t index = 0; index < count; ++index) {
    const RandomKey key = RandomKey(3).with(index);
    std::string prompt = "The coach to the town ";
    for (size_t letter = 0; letter <= key.bits(99) % 25; ++letter) {
      prompt += static_cast<char>('a' + key.bits(letter) % 26);
    }
    prompts.push_back(prompt);
  }
  return prompts;
}

std::vector<Json> parse_lines(const std::string& text) {
  std::vector<Json> lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) lines.push_back(parse_json(line, "the output"));
  }
  return lines;
}

Words answering(const std::string& model, const fs::path& data) {
  return {"generate", "--model", oracle(model + "/model"), "--data", data, "--max-tokens", "9", "--threads", "1"};
}

}  // namespace

TEST_CASE("an answer is that of the prompt alone, whatever shares its batch, its start or the ranks") {
  const Scratch scratch;
  const Words prompts = drawn_prompts(11);
  const fs::path data = scratch.write("prompts.txt", join(prompts, "\r\n") + "\n\n");
  const fs::path unshared = scratch.write("unshared.txt", join(prompts, "\n") + "\nOther");
  for (const char* model : {"llama", "gemma2", "qwen3.5", "phi3", "olmoe"}) {
    INFO(model);
    const std::vector<Json> lines = parse_lines(output_of(stagecoach_on(0) + answering(model, data)));
    REQUIRE(lines.size() == prompts.size());
    const std::string alone =
        output_of(stagecoach_on(0) + Words{"generate", "--model", oracle(model) + "/model", "--prompt", prompts[4]} +
                  flags("--temperature 0 --max-tokens 9"));
    CHECK(lines[4]["prompt"] == prompts[4]);
    CHECK(dump_json(lines[4]["output"]) == dump_json(alone.substr(0, alone.size() - 1)));

    const Words sampled = flags("--temperature 1 --seed 5 --precision bf16");
    const std::string together = output_of(stagecoach_on(0) + answering(model, data) + sampled);
    CHECK(parse_lines(together) != lines);
    CHECK(output_of(stagecoach_on(3) + answering(model, unshared) + sampled + flags("--batch-size 4 --threads 2"))
              .starts_with(together));
  }
}

TEST_CASE("a line has its record's own fields, and the expected answer is no part of the prompt") {
  const Scratch scratch;
  const auto first_line = [&](const std::string& name, const std::string& contents, const Words& options) {
    return parse_lines(output_of(stagecoach_on(0) + answering("llama", scratch.write(name, contents)) + options)).at(0);
  };
  const Words chatml = flags("--chat-template chatml");
  const Json table =
      first_line("a.csv", "id;Text;label\n007;Hi;=A1\n", chatml + flags("--columns prompt=text,completion=label"));
  CHECK(table == Json{{"id", "007"},
                      {"Text", "Hi"},
                      {"label", "=A1"},
                      {"output", table["output"]},
                      {"confidence", table["confidence"]},
                      {"finish_reason", "length"}});
  const Json alpaca = first_line("a.json", R"([{"instruction": "Hi", "output": "Hello", "meta": {"n": [1]}}])", chatml);
  CHECK(alpaca["expected_output"] == "Hello");
  CHECK(alpaca["meta"]["n"][0] == 1);
  CHECK(alpaca["output"] == table["output"]);
  for (const char* answer : {"", R"(, {"role": "assistant", "content": "Hello"})"}) {
    CHECK(first_line("a.jsonl", fmt::format(R"({{"messages": [{{"role": "user", "content": "Hi"}}{}]}})", answer),
                     chatml)["output"] == table["output"]);
  }
  CHECK(first_line("b.csv", "text\nHi\n", chatml)["output"] == table["output"]);

  const auto failure = [&](const std::string& contents, const Words& options) {
    return run(stagecoach_on(2) + answering("llama", scratch.write("bad.csv", contents)) + options);
  };
  check_failure(failure("prompt\nHi\n" + std::string(65, 'a') + "\n", {}), 2, {"line 3", "65 tokens"});
  check_failure(failure("text\nHi\n", flags("--columns prompt=text,completion=label")), 2, {"label", "missing"});
  check_failure(failure("prompt\nHi\n", Words{"--out", scratch / "answers.xlsx"}), 2, {"JSON Lines"});
  check_failure(run(stagecoach_on(0) + flags("generate --model gpt-tiny --prompt a --out b.jsonl")), 2,
                {"--out needs --data"});
}

TEST_CASE("a file of answers is never overwritten, and --resume completes one that was cut anywhere") {
  const Scratch scratch;
  const Words command = stagecoach_on(0) +
                        answering("llama", scratch.write("prompts.txt", join(drawn_prompts(6), "\n"))) +
                        Words{"--out", scratch / "out.jsonl", "--temperature", "1", "--batch-size", "4"};
  output_of(command);
  const std::string whole = read_bytes(scratch / "out.jsonl", kMiB);
  check_failure(run(command), 2, {"--resume"});
  for (const size_t cut : {size_t{3}, whole.find('\n') + 1, whole.size() / 2, whole.size() - 1, whole.size()}) {
    scratch.write("out.jsonl", whole.substr(0, cut));
    output_of(command + Words{"--resume"});
    CHECK(read_bytes(scratch / "out.jsonl", kMiB) == whole);
  }
  for (const std::string& other : Words{"my notes", "{\"prompt\": \"Other\", \"output\": \"\"}\n", whole + whole}) {
    scratch.write("out.jsonl", other);
    check_failure(run(command + Words{"--resume"}), 2, {"is not that record"});
    CHECK(read_bytes(scratch / "out.jsonl", kMiB) == other);
  }
}

TEST_CASE("a CSV file of answers keeps text as text, and --resume completes it from any byte") {
  const Scratch scratch;
  const fs::path data = scratch.write("a.jsonl", R"({"prompt": "=1+1", "n": -3, "output": "a,\"b\"\nc"})"
                                                 "\n"
                                                 R"({"prompt": "é", "@more": [1, null], "n": null})");
  const Words command =
      stagecoach_on(0) + answering("llama", data) +
      Words{"--labels", scratch.write("labels.txt", "-a\n-b\n"), "--out", scratch / "out.csv", "--resume"};
  output_of(command);
  const std::string whole = read_bytes(scratch / "out.csv", kMiB);
  CHECK(
      std::regex_match(whole, std::regex("\xef\xbb\xbfprompt,n,expected_output,'@more,output,confidence,finish_reason\n"
                                         "'=1\\+1,-3,\"a,\"\"b\"\"\nc\",,'-[ab],0\\.[5-9]\\d*,stop\n"
                                         "é,,,\"\\[1, null\\]\",'-[ab],0\\.[5-9]\\d*,stop\n")));
  for (const size_t cut : {size_t{2}, whole.find('\n') + 1, whole.find("\nc") + 1, whole.find("é"), whole.size() - 1}) {
    scratch.write("out.csv", whole.substr(0, cut));
    output_of(command);
    CHECK(read_bytes(scratch / "out.csv", kMiB) == whole);
  }
  CHECK(contains(run(command).err, "Keeping the 2 answers"));
  CHECK(read_bytes(scratch / "out.csv", kMiB) == whole);
}

TEST_CASE("a line's fields come out as they went in") {
  const Scratch scratch;
  const auto line_for = [&](const std::string& name, const std::string& contents) {
    return output_of(stagecoach_on(0) + answering("llama", scratch.write(name, contents)));
  };
  const std::string fields =
      R"({"id": 12345678901234567890123, "big": 18446744073709551615, "price": 1.10, "nan": NaN, "zero": -0, "q": "a\"}: b", "none": null, "": {"a": [null, -1E+40], "b": null}, "prompt": "One")";
  CHECK(line_for("a.jsonl", fields + "}").starts_with(fields + R"(, "output": )"));
  CHECK(line_for("a.csv", ",prompt,,note\n7,One,x,\n")
            .starts_with(R"({"Unnamed: 0": "7", "prompt": "One", "Unnamed: 2": "x", "note": "", "output": )"));
}

TEST_CASE("--resume adds no answers of another model or of other options, with or without their record") {
  const Scratch scratch;
  const Words command = stagecoach_on(0) +
                        answering("llama", scratch.write("prompts.txt", join(drawn_prompts(4), "\n"))) +
                        Words{"--out", scratch / "out.jsonl", "--resume"};
  output_of(command);
  const std::string whole = read_bytes(scratch / "out.jsonl", kMiB);
  const std::string start = whole.substr(0, whole.find('\n') + 5);
  for (const bool recorded : {true, false}) {
    scratch.write("out.jsonl", start);
    if (!recorded) REQUIRE(fs::remove(scratch / ".out.jsonl.stagecoach"));
    for (const Words& other :
         {Words{"--model", oracle("qwen3/model")}, flags("--max-tokens 2"), flags("--temperature 3")}) {
      check_failure(run(command + other), 2, {recorded ? other.front() : "line 1"});
      CHECK(read_bytes(scratch / "out.jsonl", kMiB) == start);
    }
    output_of(command + flags("--threads 2 --batch-size 1"));
    CHECK(read_bytes(scratch / "out.jsonl", kMiB) == whole);
  }
  CHECK(contains(run(command).err, "Keeping the 4 answers"));
  scratch.write("out.jsonl", output_of(stagecoach_on(0) + answering("qwen3", scratch / "prompts.txt")));
  check_failure(run(command), 2, {"line 1"});
}

TEST_CASE("answering stays inside --memory-budget however large the records, or refuses") {
  const Scratch scratch;
  const auto peak_of = [&](const Words& words, const std::string& record, size_t count) {
    std::string lines;
    for (size_t index = 0; index < count; ++index) lines += replace_all(record, "#", std::to_string(index)) + "\n";
    Process job(stagecoach_on(0) + words +
                flags("--model llama-tiny --max-tokens 2 --threads 1 --memory-budget 80MiB --data") +
                Words{scratch.write("a.jsonl", lines)});
    size_t peak = 0;
    for (; job.running(); std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      std::ifstream status(fmt::format("/proc/{}/status", job.id()));
      for (std::string word; status >> word;) {
        if (word == "VmHWM:") status >> peak;
      }
    }
    CHECK(peak * kKiB <= 80 * kMiB);
    return job.finish();
  };
  const auto with_note = [](size_t bytes) {
    return R"({"prompt": "#", "completion": "a", "note": ")" + std::string(bytes, 'x') + "\"}";
  };
  for (const Words& command : {flags("generate --out /dev/null"), flags("eval --generate")}) {
    CHECK(peak_of(command, with_note(kMiB), 70).status == 0);
    check_failure(peak_of(command, with_note(30 * kMiB), 1), 2, {"line 1", "--memory-budget"});
  }
  CHECK(peak_of(flags("generate --out /dev/null"),
                R"({"prompt": "#", "list": [)" + replace_all(std::string(400'000, '1'), "1", "1,") + "1]}", 5)
            .status == 0);
  CHECK(peak_of({"generate"}, R"({"prompt": "#)" + std::string(1900, 'x') + "\"}", 8).status == 0);
}

TEST_CASE("eval --generate counts exact matches, outer space aside, and the commonest confusions") {
  const Scratch scratch;
  output_of(stagecoach_on(0) +
            Words{"train", "--model", oracle("llama/model"), "--out", scratch / "run", "--data",
                  scratch.write("train.csv", "prompt,completion\nup, yes\ndown, no\nleft, maybe\n")} +
            flags("--steps 200 --lr 1e-2 --threads 1"));
  const Words evaluation{"eval",
                         "--model",
                         scratch / "run/model",
                         "--generate",
                         "--data",
                         scratch.write("test.csv", "prompt,completion\nup,yes\ndown,no \nup,no\nup,no\nleft,yes\n")};
  const Json result = json_of(stagecoach_on(2) + evaluation);
  CHECK(result["exact_match"] == 0.4);
  CHECK(result["unexpected"] == 1);
  CHECK(result["confusions"][0] == Json{{"expected", "no"}, {"output", "yes"}, {"count", 2}});
  CHECK(contains(output_of(stagecoach_on(0) + evaluation), "exact match 40.0%: 2 of 5"));
  check_failure(run(stagecoach_on(0) +
                    Words{"eval", "--model", "gpt-tiny", "--generate", "--data", scratch.write("a.txt", "up\ndown")}),
                2, {"no expected answer"});
}

TEST_CASE("a chat from a pipe says that it is one conversation") {
  const Outcome outcome =
      Process(stagecoach_on(0) + flags("generate --model llama-tiny --chat-template chatml --max-tokens 1"), "a\nb\n")
          .finish();
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "one conversation"));
  CHECK(contains(outcome.err, "--data"));
}

}  // namespace stagecoach::test
