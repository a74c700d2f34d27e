#include <doctest/doctest.h>
#include <fmt/core.h>

#include <csignal>

#include "e2e/commands.h"
#include "e2e/saved_run.h"
#include "e2e/weights.h"

namespace stagecoach::test {
namespace {

/// A program that runs `body` for each `line`, which is the `count`th.
std::string reward_program(const Scratch& folder, const std::string& body) {
  const fs::path path = folder.write(
      "a reward", "#!/bin/sh\nLC_ALL=C\ncount=0\nwhile read -r line; do\ncount=$((count + 1))\n" + body + "\ndone\n");
  fs::permissions(path, fs::perms::owner_all);
  return path;
}

/// As in make_teaching.py.
constexpr const char* kStartsWithLetter = R"(case $line in *'"output": "'[a-zA-Z]*) echo 1;; *) echo 0;; esac)";

Words grpo_training(const std::string& reward, std::string_view model = "llama") {
  return oracle_training(model, "examples/examples.jsonl") +
         flags("--seed 1 --seq-len 32 --group-size 4 --max-tokens 6 --reward") + Words{reward};
}

}  // namespace

TEST_CASE("GRPO draws PyTorch's answers, and has its loss and gradients, in full and with LoRA") {
  const Scratch folder;
  const std::string reward = reward_program(folder, kStartsWithLetter);
  for (const bool lora : {false, true}) {
    const std::string answers = lora ? "grpo-lora" : "grpo";
    const Words training = lora ? grpo_training(reward, "qwen3") + Words{"--lora-init", oracle("lora-qwen3/adapter")}
                                : grpo_training(reward);
    INFO(answers);
    const Json report = train(stagecoach_on(2) + training);
    check_steps(report, answers);
    check_gradients(first_gradients(stagecoach_on(3) + training), answers);
    const Json figures = parse_json(read_bytes(oracle(answers + "/rewards.json"), kMiB), "rewards.json");
    for (size_t step = 0; step < figures.size(); ++step) {
      for (const char* name : {"reward", "reward_std", "answer_tokens"}) {
        CHECK(std::abs(report["steps"][step][name].get<double>() - figures[step][name].get<double>()) < 1e-6);
      }
    }
    CHECK(report["answers"].size() == 4);
    check_steps(train(stagecoach_on(4) + training + flags("--replicas 2 --microbatch-size 2")), answers);
    check_steps(train(stagecoach_on(0) + training + flags("--share-prefixes off")), answers);
  }
}

TEST_CASE("GRPO keeps one hash under every schedule and across resumes, in every kind of model") {
  const Scratch folder;
  const std::string reward = reward_program(folder, kStartsWithLetter);
  const Words options = flags("--shuffle on --val-split 3 --steps 4 --batch-size 6");
  const Words training = grpo_training(reward, "gemma4") + options;
  const Json whole = train(stagecoach_on(0) + training);
  for (const char* schedule : {"gpipe", "1f1b", "interleaved", "zb-h1", "zb-v"}) {
    const Json split = train(stagecoach_on(3) + training + Words{"--schedule", schedule});
    CHECK(split["weights_hash"] == whole["weights_hash"]);
    CHECK(split["validation"] == whole["validation"]);
  }
  const Words resuming{"--out", folder / "run", "--resume"};
  train(stagecoach_on(2) + training + resuming + flags("--steps 1 --checkpoint-activations full"));
  check_failure(run(stagecoach_on(0) + training + resuming + flags("--group-size 5")), 2, {"--group-size was 4"});
  CHECK(train(stagecoach_on(0) + flags("train --steps 4 --threads 3") + resuming)["weights_hash"] ==
        whole["weights_hash"]);

  for (const char* model : {"gpt2-tied", "qwen3.5", "lfm2-moe"}) {
    INFO(model);
    const Words other = grpo_training(reward, model) + options + flags("--precision int8");
    CHECK(train(stagecoach_on(2) + other + flags("--schedule zb-v"))["weights_hash"] ==
          train(stagecoach_on(0) + other)["weights_hash"]);
  }
}

TEST_CASE("groups whose rewards are all equal are not computed, and teach nothing") {
  const Scratch folder;
  const Words training = grpo_training(reward_program(folder, "echo 0.1")) + flags("--weight-decay 0");
  const Json untouched = train(stagecoach_on(0) + oracle_training("llama") + flags("--lr 0"));
  for (const Words& ranks : {stagecoach_on(0) + training, stagecoach_on(4) + training + flags("--replicas 2")}) {
    const Json report = train(ranks);
    CHECK(report["weights_hash"] == untouched["weights_hash"]);
    CHECK(report["steps"][2]["computed_tokens"] == 0);
    CHECK(report["steps"][2]["tokens"] > 0);
  }
}

TEST_CASE("a reward program that fails ends the run with the record's name, and the run goes on once it is mended") {
  const std::vector<std::pair<std::string, std::string>> faults{{"exit 3", "exited with status 3"},
                                                                {"sleep 60", "wrote no line in"},
                                                                {"echo nan", "\"nan\", which is not a finite number"},
                                                                {"echo 1 apple", "not a finite number"}};
  for (const auto& fault : faults) {
    INFO(fault.first);
    const Scratch folder;
    // A step has 28 answers, so this is in the second step's second group.
    const std::string broken = fmt::format("if [ $count = 33 ]; then {}; fi\n{}", fault.first, kStartsWithLetter);
    const Words training = stagecoach_on(2) + grpo_training(reward_program(folder, broken)) +
                           Words{"--out", folder / "run", "--resume", "--timeout", "4", "--microbatch-size", "7"};
    check_failure(run(training), 1, {"examples.jsonl, line 9", fault.second});
    CHECK(is_there(folder / "run/snapshots/step-00000001"));
    reward_program(folder, kStartsWithLetter);
    check_steps(train(training), "grpo");
  }
}

TEST_CASE("a slow program that writes too many lines is found before a step learns from them") {
  const Scratch folder;
  const Words training = grpo_training(reward_program(folder, "sleep 0.1; echo $count; echo $count"));
  check_failure(run(stagecoach_on(0) + training + Words{"--out", folder / "run"}), 1, {"more lines"});
  CHECK(!is_there(folder / "run/snapshots/step-00000001"));
}

TEST_CASE("a program that is stuck dies with the run, and it may read /dev/stdin and run stagecoach") {
  const Scratch folder;
  const std::string reward =
      reward_program(folder, fmt::format("head -c 1 /dev/stdin >/dev/null && {} eval --model gpt-tiny --data {} "
                                         "--seq-len 64 --threads 1 >/dev/null && touch {}\nwhile :; do :; done",
                                         shell_quote(STAGECOACH_COMMAND), shell_quote(oracle("text.txt")),
                                         shell_quote((folder / "judged").string())));
  Process job(stagecoach_on(2) + grpo_training(reward));
  await("the program", [&] { return is_there(folder / "judged"); });
  kill(process_of_rank(job.members(), 0), SIGKILL);
  job.finish();
  await("its end", [&] {
    return std::ranges::all_of(job.members(), [](pid_t id) {
      std::error_code ended;
      return fs::read_symlink(fmt::format("/proc/{}/exe", id), ended).empty();
    });
  });
}

TEST_CASE("a resume keeps a built-in reward whose name is also a folder's, and refuses another program") {
  const Scratch folder;
  folder.write("json/a.csv", "prompt\nup\ndown\n");
  const Words inside{"env", "-C", folder.path()};
  train(inside + stagecoach_on(0) + Words{"train", "--model", oracle("llama/model")} +
        flags("--data json/a.csv --reward json --max-tokens 2 --steps 1 --threads 1 --out run"));
  CHECK(train(inside + stagecoach_on(0) + flags("train --out run --resume --steps 2"))["steps"].size() == 2);

  const Words training =
      stagecoach_on(0) + grpo_training(reward_program(folder, "echo 0")) + Words{"--out", folder / "other", "--resume"};
  train(training + flags("--steps 1"));
  fs::copy(folder / "a reward", folder / "another");
  check_failure(run(training + Words{"--reward", folder / "another"}), 2, {"--reward", "another"});
}

TEST_CASE("held-out prompts need not start as those of training do") {
  const Scratch folder;
  const std::string start(24, 'a');
  const Json report =
      train(stagecoach_on(2) +
            Words{"train", "--model", oracle("llama/model"), "--data",
                  folder.write("a.csv", fmt::format("prompt\n{0}up\n{0}down\n", start)), "--val-data",
                  folder.write("b.csv", "prompt\nx\ny\n"), "--reward", reward_program(folder, "echo 2")} +
            flags("--max-tokens 2 --steps 1 --threads 1"));
  CHECK(report["steps"][0]["val_reward"] == 2);
}

TEST_CASE("the program gets each record's own fields, with the answer as JSON") {
  const Scratch folder;
  const std::string seen = folder / "seen.jsonl";
  const std::string reward =
      reward_program(folder, fmt::format("printf '%s\\n' \"$line\" >> {}; echo $count", shell_quote(seen)));
  train(stagecoach_on(0) +
        Words{"train", "--model", oracle("llama/model"), "--reward", reward, "--data",
              folder.write("a.csv", "question,output,note\nup,yes,$(exit)\n")} +
        flags("--columns prompt=question --steps 1 --group-size 2 --max-tokens 9"));
  const std::string lines = read_bytes(seen, kMiB);
  CHECK(std::ranges::count(lines, '\n') == 2);
  const Json line = parse_json(lines.substr(0, lines.find('\n')), "the line");
  CHECK(line["question"] == "up");
  CHECK(line["expected_output"] == "yes");
  CHECK(line["note"] == "$(exit)");
  CHECK(line["output"].is_string());
}

TEST_CASE("a model learns the answers that --reward exact expects, and is then asked as it was trained") {
  const Scratch out;
  const auto examples = [&](const std::string& name, const std::string& rows) {
    return Words{"--data", out.write(name, "question,answer\n" + rows), "--columns",
                 "prompt=question,completion=answer"};
  };
  // It first learns to answer either way.
  train(stagecoach_on(0) + Words{"train", "--model", oracle("llama/model"), "--out", out / "start"} +
        examples("both.csv", "up,y\nup,n\ndown,y\ndown,n\n") + flags("--steps 100 --lr 1e-2 --threads 1"));
  const Words right = examples("right.csv", "up,y\ndown,n\n");
  const Json report = train(stagecoach_on(2) + Words{"train", "--model", out / "start/model", "--out", out / "run"} +
                            right + flags("--reward exact --max-tokens 3 --steps 80 --lr 3e-3 --threads 1"));
  CHECK(report["steps"][0]["reward"] < 0.9);
  CHECK(json_of(stagecoach_on(0) +
                Words{"eval", "--generate", "--model", out / "run/model", "--data", right[1]})["exact_match"] == 1);
}

TEST_CASE("plan and --ranks auto know of the drawn answers") {
  const Scratch folder;
  Words training = stagecoach_on(0) + grpo_training(reward_program(folder, kStartsWithLetter));
  training.erase(std::ranges::find(training, "--threads"), std::ranges::find(training, "--seed"));
  check_steps(train(training + flags("--ranks auto")), "grpo");
  training[1] = "plan";
  CHECK(contains(output_of(training), "7 prompts, each in 4 sequences"));
}

TEST_CASE("a reward that cannot work is refused before training") {
  const Scratch folder;
  const auto refuses = [](const Words& words, const Words& parts) {
    check_failure(run(stagecoach_on(0) + words), 2, parts);
  };
  refuses(grpo_training("python3 reward.py"), {"--reward", "no file"});
  refuses(grpo_training(folder.write("plain.py", "")), {"chmod +x"});
  refuses(grpo_training("json"), {"examples.jsonl, line 1", "no JSON"});
  refuses(grpo_training("exact"), {"examples.jsonl, line 5", "needs an expected answer"});
  const Words training = grpo_training(reward_program(folder, "echo 0"));
  refuses(training + flags("--max-tokens 33"), {"--max-tokens 33"});
  refuses(training + flags("--head-slices 2"), {"--head-slices 1"});
}

}  // namespace stagecoach::test
