#include <doctest/doctest.h>
#include <fmt/core.h>

#include "cluster/topology.h"
#include "e2e/commands.h"
#include "text/unicode.h"

namespace stagecoach::test {
namespace {

/// A model with random weights and the chat tokenizer, whose end of text is 0 and end of turn is 2.
fs::path chat_model(const Scratch& scratch) {
  fs::copy(fixture("tokenizers/chat"), scratch / "base");
  return scratch
      .write("base/config.json", R"({"model_type": "llama", "vocab_size": 320, "hidden_size": 32, "eos_token_id": 0,
                                     "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2})")
      .parent_path();
}

std::string chat_line(const std::string& question, const std::string& answer) {
  const Json user = {{"role", "user"}, {"content", question}};
  const Json assistant = {{"role", "assistant"}, {"content", answer}};
  return dump_json({{"messages", Json::array({user, assistant})}}) + "\n";
}

/// Every key of every object in `json` is in `page`, between backquotes.
void check_documented(const Json& json, const std::string& page) {
  if (!json.is_structured()) return;
  for (const auto& item : json.items()) {
    INFO(item.key());
    if (json.is_object()) CHECK(contains(page, "`" + item.key() + "`"));
    // Its keys are options, which the reference lists.
    if (item.key() != "settings") check_documented(item.value(), page);
  }
}

}  // namespace

TEST_CASE("--model and --data alone train, and the user sees each part of the run once") {
  const std::string out =
      output_of(stagecoach_on(2) + Words{"train", "--model", oracle("llama/model"), "--data", oracle("text.txt")});
  size_t at = 0;
  for (const std::string_view part :
       {"12 steps (3 epochs)", "learning rate 0.0001, linear down to 0", "Output       runs/", "step 1/12  loss 5.",
        "step 12/12", "Batching report", "Checkpoint report", "Loss: 5.", " at step 12\n", "Weights hash: "}) {
    INFO(part, "\n", out);
    at = out.find(part, at);
    REQUIRE(at != std::string::npos);
    CHECK(at == out.rfind(part));
  }
}

TEST_CASE("no library is loaded from the working directory") {
  const Scratch folder;
  folder.write("libz.so.1", "This came with a dataset.");
  CHECK(run(Words{"env", "--chdir", folder.path()} + stagecoach_on(0) + Words{"--version"}).status == 0);
}

TEST_CASE("validation gives eval's loss at the steps asked for, and changes nothing") {
  const Scratch out;
  const Words training = oracle_training("gpt2-tied") + flags("--steps 5 --dropout 0.1");
  const Json report = train(stagecoach_on(3) + training +
                            Words{"--val-data", oracle("text.txt"), "--eval-every", "2", "--out", out.path()});
  std::vector<size_t> steps;
  for (const Json& point : report["validation"]) steps.push_back(point["step"]);
  REQUIRE(steps == std::vector<size_t>{0, 2, 4, 5});
  const double before = read_json_object(oracle("gpt2-tied/answers.json"))["eval"]["loss"];
  const double after = json_of(stagecoach_on(0) + Words{"eval", "--model", out / "model", "--data", oracle("text.txt"),
                                                        "--seq-len", "19", "--threads", "1"})["loss"];
  CHECK(std::abs(report["validation"][0]["loss"].get<double>() - before) < 1e-4);
  CHECK(std::abs(report["validation"][3]["loss"].get<double>() - after) < 1e-4);
  CHECK(after < before);
  CHECK(report["weights_hash"] == train(stagecoach_on(0) + training)["weights_hash"]);

  const std::string metrics = read_bytes(out / "metrics.jsonl", kMiB);
  Json lines = Json::array();
  for (const std::string_view line : split(trim(metrics), '\n')) lines.push_back(parse_json(line, "metrics.jsonl"));
  CHECK(lines == report["steps"]);
}

TEST_CASE("a model learns chats, and its export answers them and stops") {
  const Scratch scratch;
  const fs::path data = scratch.write(
      "chats.jsonl", chat_line("Is the inn far?", "12 miles.") + chat_line("Who drives?", "The coachman."));
  const std::string out = output_of(
      stagecoach_on(2) +
      Words{"train", "--from-scratch", "--model", chat_model(scratch), "--data", data, "--out", scratch / "run"} +
      flags("--steps 80 --batch-size 2 --lr 1e-2 --threads 1"));
  CHECK(contains(out, "2 examples in the model's own chat template"));
  CHECK(contains(out, "[[12 miles.<|im_end|>]]"));
  const fs::path model = scratch / "run/model";
  CHECK(read_json_object(model / "generation_config.json")["eos_token_id"] == Json{0, 2});
  CHECK(read_bytes(model / "tokenizer.json", kMiB) == read_bytes(fixture("tokenizers/chat/tokenizer.json"), kMiB));

  const Words generate = stagecoach_on(0) + Words{"generate", "--model", model} + flags("--temperature 0 --threads 1");
  CHECK(output_of(generate + Words{"--chat", "--prompt", "Is the inn far?"}) == "12 miles.\n");
  CHECK(output_of(generate + Words{"--chat"}, "\r\nWho drives?\r\n") == "The coachman.\n");
  CHECK(output_of(generate + Words{"--prompt", "<|im_start|>user\nWho drives?<|im_end|>\n<|im_start|>assistant\n"}) ==
        "The coachman.\n");
  CHECK(json_of(stagecoach_on(0) + Words{"eval", "--model", model, "--data", data, "--threads", "1"})["loss"] < 0.1);
}

TEST_CASE("examples that do not fit are left out and counted, and many are refused") {
  const Scratch scratch;
  const auto training = [&](size_t short_ones) {
    std::string rows = "prompt,completion\nab,far too long\nfar too long,c\n";
    for (size_t row = 0; row < short_ones; ++row) rows += std::to_string(row) + ",c\n";
    return stagecoach_on(0) + flags("train --seq-len 6 --steps 1") +
           Words{"--model", oracle("llama/model"), "--data", scratch.write("d.csv", rows)};
  };
  const Outcome outcome = run(training(60));
  INFO(outcome.out, outcome.err);
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.out, "60 examples"));
  CHECK(contains(outcome.out, "2 left out"));
  check_failure(run(training(1)), 2, {"2 of 3 examples do not fit", "--seq-len 14"});
}

TEST_CASE("sampled text follows --seed, and tokenize prints ids") {
  const Scratch scratch;
  const Words model{"--model", oracle("gpt2-tied/model"), "--threads", "1"};
  const Words generate = stagecoach_on(0) + flags("generate --prompt The --max-tokens 20") + model;
  const std::string text = output_of(generate);
  CHECK(text.size() == 21);
  CHECK(output_of(generate + flags("--seed 0")) == text);
  CHECK(output_of(generate + flags("--seed 1")) != text);
  CHECK(output_of(generate + flags("--top-k 1")) == output_of(generate + flags("--temperature 0")));
  CHECK(output_of(stagecoach_on(0) + Words{"tokenize", "--data", scratch.write("a.txt", "Aé")} + model) ==
        "65 195 169\n");
}

TEST_CASE("--config holds the same options, as an editor saves them, and the command line wins") {
  const Scratch scratch;
  const fs::path data = scratch.write("my notes #1.txt", read_bytes(oracle("text.txt"), kMiB));
  const fs::path config = scratch.write("run.conf", "\xef\xbb\xbf# A trial\r\n\r\nmodel = " + oracle("llama/model") +
                                                        "\r\ndata = \"" + data.string() +
                                                        "\"\r\nepochs = 9\r\nbatch_size\u00a0=\u00a0"
                                                        "7\r\n  seq-len = 19  # tokens\r\nlr = 0.5\r\nshuffle = off\r\n"
                                                        "from-scratch = no\r\nlr-schedule = constant\r\nthreads = 1");
  check_steps(train(stagecoach_on(2) + Words{"train", "--config", config} + flags("--lr 1e-3 --steps 3")), "llama");

  const auto run_with = [&](std::string_view text) {
    return run(stagecoach_on(0) + oracle_training("llama") + Words{"--config", scratch.write("bad.conf", text)});
  };
  check_failure(run_with("seed = 1\nbach-size = 4\n"), 2, {"bad.conf, line 2", "--batch-size"});
  check_failure(run_with("seed 1\n"), 2, {"bad.conf, line 1", "seed = N"});
  check_failure(run_with("from-scratch: false\n"), 2, {"bad.conf, line 1", "from-scratch = true|false"});
  check_failure(run_with("\nseed = many\n"), 2, {"bad.conf, line 2", "--seed", "many"});
}

TEST_CASE("an option that does nothing in this run draws a warning") {
  const Words training = stagecoach_on(0) + oracle_training("llama");
  const Words idle = flags("--min-lr 0 --max-batch-size 9 --chunks 2 --save-dtype f16 --keep 1 --schedule 1f1b");
  const Outcome outcome = run(training + idle + flags("--warmup-steps 4 --no-save"));
  CHECK(outcome.status == 0);
  for (const std::string flag :
       {"--min-lr", "--max-batch-size", "--chunks", "--save-dtype", "--keep", "--warmup-steps"}) {
    CHECK(contains(outcome.err, "warning: " + flag));
  }
  const Scratch out;
  const Words needed = flags("--lr-schedule linear --dynamic-batching micro --schedule auto --warmup-steps 3 --out");
  const Outcome quiet = run(training + idle + needed + Words{out.path()});
  CHECK(quiet.status == 0);
  CHECK(!contains(quiet.err, "warning: --"));
}

TEST_CASE("a binding that leaves half the host idle draws a warning, unless the threads were chosen") {
  const Words training = flags("train --model gpt-tiny --steps 1 --batch-size 1 --data") + Words{oracle("text.txt")};
  const auto warns = [&](const std::string& binding, const Words& options) {
    const Words launcher{mpirun_words().front(), "--allow-run-as-root", "-n", "1", "--bind-to", binding};
    const Outcome outcome = run(launcher + stagecoach_on(0) + training + options);
    CHECK(outcome.status == 0);
    return contains(outcome.err, "bound the job to 1 of the");
  };
  CHECK(warns("core", {}) == (available_cores() > 1));
  CHECK(!warns("core", flags("--threads 1")));
  CHECK(!warns("none", {}));
}

TEST_CASE("bash completes commands, options and their values") {
  const Scratch scratch;
  const fs::path script = scratch.write("completion", output_of(stagecoach_on(0) + flags("manual --format bash")));
  const auto completions = [&](std::string_view line) {
    const std::string complete =
        R"(. "$0"; COMP_WORDS=(stagecoach "$@") COMP_CWORD=$#; _stagecoach; echo "${COMPREPLY[*]}")";
    return output_of(Words{"env", "--chdir", scratch.path(), "bash", "-c", complete, script} + flags(line));
  };
  CHECK(completions("tr") == "train\n");
  CHECK(completions("train --lora-r") == "--lora-rank\n");
  CHECK(completions("train --schedule zb") == "zb-h1 zb-v\n");
  CHECK(completions("train --model llama") == "llama-tiny llama-small\n");
  CHECK(completions("train --data comp") == "completion\n");
}

TEST_CASE("--help and --version print once") {
  const std::string version = output_of(stagecoach_on(0) + Words{"--version"});
  CHECK(version.starts_with("stagecoach "));
  CHECK(output_of(stagecoach_on(2) + Words{"--version"}) == version);
  const std::string overview = output_of(stagecoach_on(0) + Words{"--help"});
  for (const std::string command :
       {"train", "eval", "generate", "tokenize", "plan", "schedule", "export", "download"}) {
    CHECK(contains(overview, command));
    const std::string help = output_of(stagecoach_on(0) + Words{command, "--help"});
    CHECK(contains(help, "--config FILE"));
    CHECK(contains(help, "Example"));
    CHECK(output_of(stagecoach_on(0) + Words{"help", command}) == help);
  }
}

TEST_CASE("docs/reference.md is current") {
  INFO("Remake it with: build/stagecoach manual --format markdown > docs/reference.md");
  const bool current = output_of(stagecoach_on(0) + flags("manual --format markdown")) ==
                       read_bytes(source_path("docs/reference.md"), kMiB);
  CHECK(current);
}

TEST_CASE("docs/report.md names every field") {
  const Scratch scratch;
  const std::string page = read_bytes(source_path("docs/report.md"), kMiB);
  const std::string text = oracle("text.txt");
  check_documented(train(stagecoach_on(0) + oracle_training("llama") +
                         Words{"--val-data", text, "--checkpoint-activations", "full", "--trace", scratch / "t.json"}),
                   page);
  check_documented(read_json_object(scratch / "t.json"), page);
  for (const Words& command : {flags("plan --model gpt-tiny --memory-budget 1MiB"),
                               flags("plan --model gpt-tiny --nodes 2 --cores-per-node 2 --memory-per-node 8GiB"),
                               flags("schedule --ranks 2 --microbatches 4"),
                               Words{"eval", "--model", oracle("llama/model"), "--data", text, "--threads", "1"}}) {
    check_documented(json_of(stagecoach_on(0) + command), page);
  }
}

TEST_CASE("a system turn is the whole of a config's value or of --system-file, and never a file's name") {
  const Scratch scratch;
  const std::string text = "Drop a prefix such as # or ORD-. Be brief.";
  const Words command = stagecoach_on(0) +
                        flags("tokenize --model llama-tiny --chat-template chatml --preview 1 --data") +
                        Words{scratch.write("chat.jsonl", chat_line("Hi", "Hello"))};
  const std::string expected = output_of(command + Words{"--system", text});
  REQUIRE(contains(expected, text + "<|im_end|>"));
  const fs::path file = scratch.write("system", "\xef\xbb\xbf" + text + "\r\n");
  CHECK(output_of(command + Words{"--system-file", file}) == expected);
  for (const std::string& line : {"system = " + text, "system = \"" + text + "\" # a comment",
                                  "system-file = " + file.string() + " # a comment"}) {
    CHECK(output_of(command + Words{"--config", scratch.write("run.conf", line + "\n")}) == expected);
  }
  check_failure(run(command + Words{"--system", file}), 2, {"--system-file"});
  check_failure(run(command + Words{"--system", "prompt.txt"}), 2, {"--system-file"});
  check_failure(run(stagecoach_on(0) + flags("generate --model llama-tiny --prompt a --system") + Words{file}), 2,
                {"--system-file"});
  check_failure(run(command + Words{"--system", text, "--system-file", file}), 2, {"Give one"});
}

TEST_CASE("control characters in a user's data never reach the terminal") {
  const Scratch scratch;
  const auto data = [&](std::string_view role) {
    return Words{
        "--chat-template",
        "chatml",
        "--model",
        "llama-tiny",
        "--data",
        scratch.write(
            "chat.jsonl",
            fmt::format(
                R"({{"k{0}": 1, "messages": [{{"role": "user", "content": "{0}"}}, {{"role": "{1}", "content": "{0}"}}]}})",
                R"(\u009b31m\u202e\u2066\u001b\u007f)", role))};
  };
  for (const auto& [command, role] : {std::pair("tokenize --preview 1", "assistant"),
                                      {"tokenize", R"(\u009b\u202e)"},
                                      {"eval --generate", "assistant"},
                                      {"generate --max-tokens 1", "assistant"}}) {
    const Outcome outcome = run(stagecoach_on(0) + flags(command) + data(role));
    const std::string shown = outcome.out + outcome.err;
    INFO(shown);
    CHECK(contains(shown, "202e"));
    for (const int code : {0x9b, 0x202e, 0x2066, 0x1b, 0x7f}) CHECK(!contains(shown, to_utf8(code)));
  }
}

}  // namespace stagecoach::test
