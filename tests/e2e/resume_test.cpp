#include <doctest/doctest.h>

#include "base/strings.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

/// A launch always takes one step, however little time it has.
Split for_one_step(const Split& split) { return {split.ranks, split.options + Words{"--time-limit", "0.001s"}}; }

/// Takes each step of the run in a launch of its own, and returns the last report.
Json step_by_step(const SavedRun& saved, const std::vector<Split>& splits) {
  Json report;
  for (size_t step = 1; step <= splits.size(); ++step) {
    report = saved.launch(for_one_step(splits[step - 1]));
    CHECK(report["steps"].size() == step);
    CHECK(saved.status() == (step < splits.size() ? "stopped" : "finished"));
  }
  return report;
}

}  // namespace

TEST_CASE("a run resumes on any ranks, schedule and partition, across epochs, to the same bits") {
  // An epoch is 4 steps, the last of them short.
  const SavedRun saved({"--steps", "7", "--batch-size", "60", "--microbatch-size", "9", "--lr-schedule", "cosine",
                        "--warmup-steps", "2", "--val-data", oracle("text.txt"), "--eval-every", "3"});
  const Json report = step_by_step(saved, assorted_splits());
  check_same_run(report, saved.unbroken());
  CHECK(report["validation"].size() == 4);
  CHECK(saved.metrics() == report["steps"]);
}

TEST_CASE("LoRA resumes to the same bits") {
  const SavedRun saved({"--model", oracle("llama-bf16/model"), "--lora-rank", "3"});
  check_same_run(step_by_step(saved, {{2}, {0}, {3}}), saved.unbroken());
}

TEST_CASE("replicas resume on another pipeline to the same bits, and on another replica count to the oracle") {
  const SavedRun saved({"--replicas", "2"});
  check_same_run(step_by_step(saved, {{4, {"--schedule", "zb-v"}}, {2}, {6}}), saved.unbroken({2}));

  const SavedRun varied({"--shuffle", "off", "--dropout", "0"});
  check_steps(step_by_step(varied, {{3, {"--replicas", "3"}}, {0}, {4, {"--replicas", "2"}}}), "gpt2-tied");
}

TEST_CASE("a resume keeps the run's microbatch size") {
  const Scratch scratch;
  const Words training = oracle_training("gpt2-tied") + Words{"--out", scratch / "run", "--resume"};
  train(stagecoach_on(0) + training + Words{"--microbatch-size", "5", "--steps", "1"});
  CHECK(train(stagecoach_on(0) + training)["steps"][2]["microbatch_size"] == 5);
}

TEST_CASE("dynamic batching carries on from its saved state, with replicas") {
  // The manager gives each size three steps, whatever the timings.
  const SavedRun saved({"--dynamic-batching", "micro", "--batch-size", "16", "--replicas", "2"});
  saved.launch({2, {"--steps", "2"}});
  const Json before = saved.launch({4, {"--steps", "4"}});
  const Json after = saved.launch({2, {"--steps", "5"}});
  CHECK(before["batching"]["history"] == Json::parse("[[0, 2], [3, 4]]"));
  CHECK(after["batching"]["history"] == before["batching"]["history"]);
  CHECK(after["batching"]["step_count"] == 5);
  CHECK(after["steps"][4]["microbatch_size"] == 4);
  const Json fixed = saved.unbroken({2, {"--steps", "5", "--dynamic-batching", "off"}});
  CHECK(std::abs(after["steps"][4]["loss"].get<double>() - fixed["steps"][4]["loss"].get<double>()) < 1e-4);
}

TEST_CASE("a changing batch size uses each sample once, across a resume") {
  // One microbatch for two replicas leaves one idle, so the batch grows.
  const SavedRun saved({"--dynamic-batching", "global", "--microbatch-size", "7", "--replicas", "2"});
  const Json before = saved.launch({2});
  const Json after = saved.launch({4, {"--steps", "40"}});
  CHECK(before["batching"]["current_batch_size"] > 7);
  CHECK(after["steps"][3]["batch_size"] == before["batching"]["current_batch_size"]);
  const size_t epoch = (fs::file_size(oracle("text.txt")) - 1) / 19;
  size_t samples = 0;
  for (const Json& step : after["steps"]) samples += samples < epoch ? step["batch_size"].get<size_t>() : 0;
  CHECK(samples == epoch);
}

TEST_CASE("one command starts a run, and writes the model and report of a finished one") {
  const SavedRun saved;
  const Json first = saved.launch();
  const std::string weights = contents_of(saved.out() / "model/model.safetensors");
  fs::remove_all(saved.out() / "model");
  const Json again = saved.launch({2});
  CHECK(again["steps"] == first["steps"]);
  CHECK(again["weights_hash"] == first["weights_hash"]);
  CHECK((contents_of(saved.out() / "model/model.safetensors") == weights));
  CHECK(saved.status() == "finished");

  check_failure(run(saved.command({0, {"--steps", "2"}})), 2, {"3 steps", "Raise --steps"});
  saved.check_resumes();
}

TEST_CASE("a new length is pointed out when the learning rate follows it") {
  const SavedRun saved({"--lr-schedule", "linear"});
  saved.launch();
  const Outcome longer = run(saved.command({0, {"--steps", "5"}}));
  CHECK(longer.status == 0);
  CHECK(contains(longer.err, "was to take 3 steps and now takes 5"));
  CHECK(!contains(run(saved.command({0, {"--steps", "5"}})).err, "was to take"));
}

TEST_CASE("a changed setting, model or data file is named, and a moved one is not") {
  const SavedRun saved;
  saved.launch();
  const std::vector<Words> changes{{"--lr", "0.002"},       {"--lr-schedule", "cosine"},
                                   {"--warmup-steps", "2"}, {"--batch-size", "8"},
                                   {"--seq-len", "18"},     {"--betas", "0.8,0.9"},
                                   {"--weight-decay", "0"}, {"--clip", "2"},
                                   {"--dropout", "0.2"},    {"--seed", "1"},
                                   {"--shuffle", "off"},    {"--dynamic-batching", "global"},
                                   {"--lora-rank", "2"}};
  for (const Words& change : changes) {
    check_failure(run(saved.command({0, change})), 2, {change[0] + " was", "is now " + change[1]});
  }
  check_failure(run(saved.command({0, {"--from-scratch"}})), 2, {"--model's weights"});
  check_failure(run(saved.command({2, {"--model", oracle("llama/model")}})), 2, {"--model's config changed"});

  const Scratch moved;
  fs::copy(oracle("gpt2-tied/model"), moved / "model");
  fs::copy(oracle("text.txt"), moved / "text.txt");
  Words command = saved.command({0, {"--model", moved / "model"}});
  std::ranges::replace(command, oracle("text.txt"), (moved / "text.txt").string());
  CHECK(train(command)["finished"] == true);
  flip_bit(moved / "text.txt", 2000);
  check_failure(run(command), 2, {"--data changed"});
  flip_bit(moved / "model/model.safetensors", 4000);
  check_failure(run(command), 2, {"--model's weights changed"});

  CHECK(saved.status() == "finished");
  saved.check_resumes();
}

TEST_CASE("a folder that holds a run, or anything that a run would overwrite, is refused") {
  const SavedRun saved;
  saved.launch();
  check_failure(run(stagecoach_on(2) + saved.arguments()), 2, {"already holds a run", "--resume"});
  CHECK(saved.saved_step() == 3);

  const Scratch other;
  other.write("model/notes.txt", "mine");
  check_failure(run(SavedRun({}, other.path()).command()), 2, {"already holds model"});
  CHECK(names_in(other.path()) == Words{"model"});
}

TEST_CASE("a resume notices one changed token among over 16 Mi") {
  const Scratch scratch;
  const fs::path tokens = scratch.write("tokens.bin", std::string(40 * kMiB, '\0'));
  const Words training =
      stagecoach_on(0) +
      flags("train --model gpt-tiny --seq-len 8 --batch-size 1 --steps 1 --resume --token-dtype uint16") +
      Words{"--data", tokens, "--out", scratch / "run"};
  output_of(training);
  flip_bit(tokens, 2);
  check_failure(run(training), 2, {"--data changed"});
}

}  // namespace stagecoach::test
