#include <doctest/doctest.h>
#include <fmt/core.h>

#include "e2e/commands.h"
#include "e2e/weights.h"

namespace stagecoach::test {
namespace {

/// So few examples are soon learnt by heart, and the held-out loss then rises.
Words overfitting() {
  static const Scratch kFiles;
  const std::string lines = read_bytes(oracle("examples/examples.jsonl"), kMiB);
  std::array<std::string, 2> sides;
  size_t number = 0;
  for (const std::string_view line : split(trim(lines), '\n')) {
    sides.at(number++ % 4 == 3 ? 1 : 0).append(line).append("\n");
  }
  std::string held_out;
  for (size_t copy = 0; copy < 10; ++copy) held_out += sides[1];
  return oracle_training("llama", kFiles.write("train.jsonl", sides[0]).string()) +
         Words{"--val-data", kFiles.write("held-out.jsonl", held_out)} +
         flags("--seq-len 64 --lr 1e-2 --eval-every 2 --steps 60");
}

}  // namespace

TEST_CASE("--keep-best and --patience give the best step's model, through resumes and pruning") {
  const Scratch out;
  const Json plain = train(stagecoach_on(0) + overfitting() + flags("--patience 4"));
  const auto best = plain["best_step"].get<size_t>();
  REQUIRE((best > 0 && best < 40));
  CHECK(contains(train(stagecoach_on(0) + overfitting())["advice"].dump(), "too late: the validation loss was least"));
  const Json at_best =
      train(stagecoach_on(0) + overfitting() + Words{"--steps", std::to_string(best), "--out", out / "short"});

  const Words keeping =
      overfitting() + flags("--keep-best --patience 4 --keep 1 --save-every 1 --resume --out") + Words{out / "run"};
  train(stagecoach_on(2) + keeping + Words{"--steps", std::to_string(best + 4)});
  for (const size_t ranks : {size_t{3}, size_t{0}}) {
    const Json report = train(stagecoach_on(ranks) + keeping);
    CHECK(report["finished"] == true);
    CHECK(report["steps"].size() == best + 8);
    CHECK(report["best_step"] == best);
    CHECK(report["weights_hash"] == at_best["weights_hash"]);
    CHECK(read_weights(out / "run/model/model.safetensors") == read_weights(out / "short/model/model.safetensors"));
  }
  CHECK(contains(read_bytes(out / "run/model/README.md", kMiB), fmt::format("after step {} of {}", best, best + 8)));
  output_of(stagecoach_on(0) + Words{"export", out / "run", "--out", out / "best"});
  CHECK(read_weights(out / "best/model.safetensors") == read_weights(out / "short/model/model.safetensors"));
  check_failure(run(stagecoach_on(0) + keeping + Words{"--val-data", oracle("examples/examples.jsonl")}), 2,
                {"--val-data changed"});

  fs::remove(out / fmt::format("run/snapshots/step-{:08}/part-00000.safetensors", best));
  const Outcome lost = run(stagecoach_on(0) + keeping);
  CHECK(lost.status == 0);
  CHECK(contains(lost.err, "the best, is lost"));
  output_of(stagecoach_on(0) + Words{"export", out / "run", "--out", out / "still-best"});
  for (const char* folder : {"run/model", "still-best"}) {
    CHECK(read_weights(out / folder / "model.safetensors") == read_weights(out / "short/model/model.safetensors"));
  }

  fs::remove_all(out / "run/model");
  const Words way_out{"the best, is lost", fmt::format("stagecoach export --from {}/run/snapshots/step-{:08}",
                                                       out.path().string(), best + 8)};
  check_failure(run(stagecoach_on(0) + Words{"export", out / "run", "--out", out / "worse"}), 2, way_out);
  check_failure(run(stagecoach_on(2) + keeping), 1, way_out);
  CHECK(!fs::exists(out / "run/model"));
}

TEST_CASE("the best model outlasts the loss of the newest snapshot, which was its own") {
  const Scratch out;
  const Words keeping = stagecoach_on(0) + overfitting() + flags("--keep-best --resume --out") + Words{out / "run"};
  REQUIRE(train(keeping + flags("--steps 4"))["best_step"] == 4);
  const Weights best = read_weights(out / "run/model/model.safetensors");
  fs::remove_all(out / "run/snapshots/step-00000004");
  output_of(stagecoach_on(0) + Words{"export", out / "run", "--out", out / "export"});
  check_failure(run(keeping + flags("--steps 2")), 2, {"the best of 4 steps"});
  for (const char* folder : {"run/model", "export"}) CHECK(read_weights(out / folder / "model.safetensors") == best);
}

TEST_CASE("if no step helps, --keep-best saves the starting weights") {
  const Scratch out;
  const Json report =
      train(stagecoach_on(2) + overfitting() + flags("--lr 3 --steps 2 --keep-best --out") + Words{out.path()});
  CHECK(report["best_step"] == 0);
  fs::rename(out / "model", out / "finished");
  output_of(stagecoach_on(0) + Words{"export", out.path(), "--out", out / "exported"});
  for (const char* folder : {"finished", "exported"}) {
    CHECK(read_weights(out / folder / "model.safetensors") == read_weights(oracle("llama/model/model.safetensors")));
  }
}

TEST_CASE("a short run validates often enough for a curve, and says what happened") {
  const Scratch out;
  const Outcome outcome =
      run(stagecoach_on(0) + oracle_training("llama", "examples/examples.jsonl") +
          flags("--seq-len 64 --lr 1e-2 --val-split 0.1 --batch-size 2 --steps 9 --lora-rank 2") +
          Words{"--html", out / "page.html", "--report", out / "report.json", "--out", out / "run"});
  const Json report = read_json_object(out / "report.json");
  CHECK(report["validation"].size() >= 6);
  CHECK(report["examples"] == 19);
  CHECK(report["epochs"] == 18.0 / 19);
  double seconds = 0;
  for (const Json& step : report["steps"]) seconds += step["seconds"].get<double>();
  CHECK(report["elapsed_seconds"] > seconds);
  for (const char* part : {"examples/s", "Elapsed: "}) CHECK(contains(outcome.out, part));
  const std::string page = read_bytes(out / "page.html", kMiB);
  for (const char* part : {"LoRA of rank 2", "epochs of 19 examples, the longest of"}) CHECK(contains(page, part));

  output_of(stagecoach_on(0) + Words{"export", out / "run", "--out", out / "again"});
  output_of(stagecoach_on(0) + Words{"export", out / "run/model", "--out", out / "copy"});
  for (const char* folder : {"run/model", "run/adapter", "again", "again/adapter", "copy"}) {
    const std::string card = read_bytes(out / folder / "README.md", kMiB);
    INFO(card);
    for (const char* part : {"19 examples", "| `--lora-rank` | `2` |", "validation loss at step 9", "xxh3:"}) {
      CHECK(contains(card, part));
    }
    for (const char* part : {"examples.jsonl", "oracle", "Peru"}) CHECK(!contains(card, part));
  }
}

TEST_CASE("a run that ends while its validation loss still falls says so") {
  const Words training = stagecoach_on(0) + oracle_training("llama") +
                         Words{"--lr", "1e-2", "--val-data", oracle("text.txt"), oracle("text.txt")};
  CHECK(contains(train(training + flags("--steps 4"))["advice"].dump(), "ended too early: the validation loss"));
}

TEST_CASE("a split that is too small chooses nothing, and held-out prompts that are trained on are counted") {
  const Scratch out;
  const Words training = stagecoach_on(2) + oracle_training("llama", "examples/examples.jsonl") +
                         flags("--seq-len 64 --lr 1e-2 --steps 30");
  const Outcome small =
      run(training + flags("--val-split 5 --eval-every 2 --keep-best --patience 1 --out") + Words{out / "run"});
  CHECK(contains(small.err, "too few to choose by"));
  CHECK(contains(read_bytes(out / "run/model/README.md", kMiB), "after step 30 of 30"));
  CHECK(contains(run(training + Words{"--val-data", oracle("examples/examples.jsonl")}).err,
                 "21 of the 21 examples of --val-data have a prompt that is also in --data"));
}

TEST_CASE("options that need held-out data, or leave none to train on, are refused") {
  const Words training = stagecoach_on(0) + oracle_training("llama", "examples/examples.jsonl");
  check_failure(run(training + flags("--patience 2")), 2, {"--patience needs --val-data or --val-split"});
  check_failure(run(training + flags("--val-split 2 --keep-best --no-save")), 2, {"--keep-best needs", "--no-save"});
  check_failure(run(training + flags("--val-split 21 --seq-len 30")), 2, {"--val-split 21 leaves none"});
  check_failure(run(training + flags("--val-split 2.5")), 2, {"--val-split", "whole count"});
  check_failure(run(training + Words{"--val-split", "2", "--val-data", oracle("text.txt")}), 2, {"Give one"});
}

}  // namespace stagecoach::test
