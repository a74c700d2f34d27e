#include <doctest/doctest.h>
#include <fmt/core.h>

#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

/// A folder with tickets in three files, and a tiny model that has a chat template.
class Desk : public Scratch {
 public:
  Desk() {
    const fs::path start =
        write("start/config.json",
              R"({"model_type": "llama", "vocab_size": 320, "hidden_size": 32, "intermediate_size": 64,
      "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 256})")
            .parent_path();
    fs::copy(fixture("tokenizers/chat"), start);
    std::string rows;
    for (size_t coach = 0; coach < 8; ++coach) {
      rows += fmt::format("is {0} late,times\nis {0} free,seats\nis {0} dear,fares\n", coach);
    }
    write("train.csv", "text,category\n" + rows);
    write("test.csv", "text,category\nis 3 late,times\nis 5 free,seats\nis 1 dear,fares\nis 2 late,fares\n");
    write("new.csv", "text\nis 3 late\nis 5 free\n");
    output(
        "train --model start --from-scratch --data train.csv --columns prompt=text,completion=category --steps 1 --out "
        "base");
    fs::remove(*this / "base/model/stagecoach.json");
    fs::remove(*this / "base/model/README.md");
  }

  Words command(std::string_view words, size_t ranks = 0) const {
    return Words{"env", "--chdir", path()} + stagecoach_on(ranks) + flags(words);
  }
  std::string output(std::string_view words, size_t ranks = 0) const { return output_of(command(words, ranks)); }
  Json json(std::string_view words, size_t ranks = 0) const { return json_of(command(words, ranks)); }
};

std::string learning(std::string_view options) {
  return "train --model base/model --data train.csv --columns prompt=text,completion=category --threads 1 --lr 1e-2 " +
         std::string(options);
}

TEST_CASE_FIXTURE(Desk, "later commands need no option repeated, and answer only with the model's labels") {
  output(
      "train --model base/model --data train.csv --columns completion=category --prompt-format Q:{text}? --system "
      "Sort. --threads 1 --lr 1e-2 --val-data test.csv --html page.html --out run");
  const Json record = read_json_object(*this / "run/model/stagecoach.json");
  CHECK(record["labels"] == Json{"fares", "seats", "times"});
  CHECK(record["system"] == "Sort.");
  CHECK(contains(contents_of(*this / "page.html"), "Validation accuracy"));
  CHECK(json("status run")["last_validation"]["val_accuracy"] == 0.75);

  const Json scores = json("eval --model run/model --data test.csv --generate", 2);
  CHECK(scores["accuracy"] == 0.75);
  CHECK(scores["labels"]["times"]["precision"] == 0.5);
  CHECK(scores["labels"]["fares"]["recall"] == 0.5);
  CHECK(scores == json("eval --model run/model --data test.csv --generate --columns completion=category "
                       "--prompt-format Q:{text}? --system Sort. --as-chat"));
  CHECK(scores["loss"] != json_of(command("eval --model run/model --data test.csv") + Words{"--system", ""})["loss"]);
  CHECK(json("eval --model run/model --data test.csv --generate --labels none")["exact_match"] == 0.75);
  CHECK(output_of(command("generate --model run/model --prompt") + Words{"is 5 free"}) == "seats\n");

  const std::string lines = output("generate --model run/model --data new.csv");
  const Json first = Json::parse(split(lines, '\n').front());
  CHECK(first["output"] == "times");
  CHECK(first["confidence"] > 0.9);
  CHECK(first["finish_reason"] == "stop");
  CHECK(output("generate --model run/model --data new.csv", 2) == lines);

  // An export asks alike, and so does its template alone.
  output("export run --out copy");
  CHECK(output("generate --model copy --data new.csv") == lines);
  fs::remove(*this / "copy/stagecoach.json");
  CHECK(json("eval --model copy --data test.csv --as-chat --columns prompt=text,completion=category")["loss"] ==
        scores["loss"]);
}

TEST_CASE_FIXTURE(Desk, "a resume needs only its folder, and --lora-init only its adapter") {
  const std::string options = learning(
      "--lora-rank 2 --lora-alpha 3 --lora-targets q_proj,up_proj --chat-template qwen2 --system Sort. --val-split 3 "
      "--seed 4 ");
  const Json whole = train(command(options + "--no-save"));
  output(options + "--out run --time-limit 0.001s");
  CHECK(json("status run")["step"] == 1);
  // From another folder.
  check_same_run(train(stagecoach_on(2) + Words{"train", "--resume", "--out", *this / "run"}), whole);
  check_failure(run(command("train --resume --out run --system Other.")), 2, {"--data changed"});

  const Json further =
      train(command("train --lora-init run/adapter --data train.csv --val-data test.csv --steps 1 --out further"));
  const double before = json("eval --model run/adapter --data test.csv")["loss"];
  CHECK(std::abs(further["validation"][0]["loss"].get<double>() - before) < 1e-4);
  CHECK(contents_of(*this / "further/model/stagecoach.json") == contents_of(*this / "run/model/stagecoach.json"));
  CHECK(contents_of(*this / "further/model/chat_template.jinja") ==
        contents_of(*this / "run/model/chat_template.jinja"));
}

TEST_CASE_FIXTURE(Desk, "one config file serves every command") {
  write(
      "job.conf",
      "model = base/model\ndata = train.csv\ncolumns = prompt=text,completion=category\nsteps = 2\nout = run\nresume\n"
      "[eval]\ngenerate\n[generate]\ndata = new.csv\nout = new.jsonl\n");
  CHECK(json("plan --config job.conf")["fits"] == true);
  output("train --config job.conf");
  check_failure(run(command("eval --config job.conf")), 2, {"eval needs --data"});
  CHECK(json("eval --config job.conf --data test.csv") == json("eval --model run/model --data test.csv --generate"));
  output("generate --config job.conf");
  CHECK(contents_of(*this / "new.jsonl") == output("generate --model run/model --data new.csv"));
  output("export --config job.conf --out copy");
  CHECK(json("status --config job.conf")["state"] == "finished");
  CHECK(contains(output("tokenize --config job.conf --preview 1"), "[[times"));

  write("job.conf", "model = base/model\n[evl]\n");
  check_failure(run(command("train --config job.conf")), 2, {"line 2", "no command evl"});
  write("job.conf", "[eval]\nlr = 1\n");
  check_failure(run(command("train --config job.conf")), 2, {"line 2", "eval has no option --lr"});
}

TEST_CASE_FIXTURE(Desk,
                  "pairs are chats if the model has a template, and a model trained otherwise is asked otherwise") {
  CHECK(contains(output(learning("--steps 1 --no-save")), "<|im_start|>user"));
  CHECK(!contains(output(learning("--steps 1 --no-chat --out plain")), "<|im_start|>"));
  const std::string preview =
      "tokenize --model plain/model --data train.csv --columns prompt=text,completion=category --preview 1";
  CHECK(!contains(output(preview), "<|im_start|>"));
  CHECK(contains(output(preview + " --as-chat"), "<|im_start|>"));
  // As the releases left it.
  fs::remove(*this / "plain/model/stagecoach.json");
  CHECK(!contains(output(preview), "<|im_start|>"));
}

TEST_CASE_FIXTURE(Desk, "reasoning is no part of an answer") {
  write("why.csv", "prompt,completion\nup,<think>high</think>yes\ndown,no\n");
  output("train --model base/model --data why.csv --chat-template qwen3 --lr 1e-2 --steps 150 --threads 1 --out run");
  CHECK(json("eval --model run/model --data why.csv --generate")["exact_match"] == 1);
  const std::string lines = output("generate --model run/model --data why.csv", 2);
  CHECK(contains(split(lines, '\n')[0], R"("output": "yes", )"));
  CHECK(contains(split(lines, '\n')[0], R"("reasoning": "high")"));
  CHECK(!contains(split(lines, '\n')[1], "reasoning"));
  const Outcome alone = run(command("generate --model run/model --prompt up"));
  CHECK(alone.out == "yes\n");
  CHECK(contains(alone.err, "high"));
}

}  // namespace
}  // namespace stagecoach::test
