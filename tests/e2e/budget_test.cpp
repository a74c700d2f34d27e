#include <doctest/doctest.h>

#include "e2e/commands.h"

namespace stagecoach::test {
namespace {

/// Large enough for its activations to show in the resident memory.
Words job() { return flags("--model gpt-tiny --seq-len 128 --batch-size 8 --microbatch-size 1 --steps 2 --threads 1"); }

Words training(size_t ranks) { return stagecoach_on(ranks) + Words{"train", "--data", oracle("text.txt")} + job(); }

Json plan(size_t ranks, const Words& options) {
  return json_of(stagecoach_on(0) + Words{"plan", "--ranks", std::to_string(ranks)} + job() + options);
}

Words budget(size_t bytes) { return {"--memory-budget", std::to_string(bytes)}; }

size_t highest_peak(const Json& report) {
  size_t peak = 0;
  for (const Json& rank : report["per_rank"]) peak = std::max(peak, rank["peak_rss_bytes"].get<size_t>());
  return peak;
}

/// The sum over all steps of the loss of each token.
double total_loss(const Json& report) {
  double sum = 0;
  for (const Json& step : report["steps"]) sum += step["loss"].get<double>() * step["tokens"].get<double>();
  return sum;
}

}  // namespace

TEST_CASE("plan and train make the same choices") {
  for (const auto& [ranks, options] :
       std::vector<std::pair<size_t, std::string>>{{2, "--schedule auto"},
                                                   {3, "--lora-rank 4"},
                                                   {2, "--precision bf16"},
                                                   {2, "--precision int8"},
                                                   {2, "--partition 1,3 --checkpoint-activations full"}}) {
    const Words given = flags(options) + budget(kGiB);
    const Json planned = plan(ranks, given);
    const Json report = train(training(ranks) + given);
    CHECK(planned["fits"] == true);
    CHECK(planned["tokens_per_second"] > 0);
    CHECK(planned["schedule"] == report["schedule"]);
    CHECK(planned["microbatch_size"] == report["steps"][0]["microbatch_size"]);
    REQUIRE(planned["per_rank"].size() == ranks);
    std::vector<size_t> blocks;
    for (size_t rank = 0; rank < ranks; ++rank) {
      CHECK(planned["per_rank"][rank]["holds"] == report["per_rank"][rank]["holds"]);
      CHECK(planned["per_rank"][rank]["blocks"] == report["per_rank"][rank]["blocks"]);
      for (const Json& block : report["per_rank"][rank]["blocks"]) blocks.push_back(block);
    }
    std::ranges::sort(blocks);
    CHECK(blocks == std::vector<size_t>{0, 1, 2, 3});
  }
}

TEST_CASE("plan makes room for held-out examples that are longer than the training's") {
  const Scratch scratch;
  const auto example = [](size_t length) {
    return R"({"prompt": "a", "completion": ")" + std::string(length, 'b') + "\"}\n";
  };
  const Words data{"--data", scratch.write("a.jsonl", example(3))};
  const Words both = data + Words{"--val-data", scratch.write("b.jsonl", example(120))};
  const auto activations = [&](const Words& options) {
    return plan(1, options)["per_rank"][0]["activation_bytes"].get<size_t>();
  };
  const Words trained{"--data", scratch / "b.jsonl"};
  const Words unshared = flags("--share-prefixes off");
  CHECK(activations(both + unshared) == activations(trained + unshared));
  CHECK(activations(both + unshared) > activations(data + unshared));
  // With sharing, validation is planned apart, as a pass that keeps no activations.
  CHECK(activations(both) < activations(trained));
  CHECK(activations(both) > activations(data));
}

TEST_CASE("plan's ranks share a node of the size that is given") {
  const Json rank =
      json_of(stagecoach_on(0) +
              flags("plan --model gpt-tiny --ranks 4 --cores-per-node 64 --memory-per-node 40GiB"))["per_rank"][0];
  CHECK(rank["threads"] == 16);
  CHECK(rank["budget_bytes"] == 9 * kGiB);
}

TEST_CASE("what plan offers for a job that does not fit, fits") {
  const Words large = flags("--model gpt-medium");
  const Json misfit = plan(1, large + budget(600 * kMiB));
  CHECK(misfit["fits"] == false);
  CHECK(plan(1, large + budget(misfit["least_budget_bytes"]))["fits"] == true);
  const size_t ranks = misfit["fewest_ranks"];
  CHECK(plan(ranks, large + budget(600 * kMiB))["fits"] == true);
  CHECK(plan(ranks - 1, large + budget(600 * kMiB))["fits"] == false);
}

TEST_CASE("under any budget a run is refused at the start, or stays below it and trains to the same bits") {
  const Scratch scratch;
  const Words gpipe = flags("--schedule gpipe --partition 2,2");
  const Json ample = train(training(2) + gpipe + budget(kGiB));
  CHECK(ample["checkpointing"]["recomputations"] == 0);
  const size_t most = highest_peak(ample);
  size_t refused = 0;
  size_t recomputing = 0;
  for (const size_t less : {1U, 4U, 7U, 10U, 14U, 22U}) {
    const size_t bytes = most - less * kMiB;
    INFO("budget ", bytes);
    const fs::path out = scratch / std::to_string(less);
    const Outcome outcome = run(training(2) + gpipe + budget(bytes) + Words{"--out", out, "--report", out / "r.json"});
    if (outcome.status != 0) {
      check_failure(outcome, 2, {"--memory-budget", "rank ", "needs", std::to_string(bytes)});
      CHECK(!fs::exists(out));
      ++refused;
      continue;
    }
    const Json report = read_json_object(out / "r.json");
    CHECK(highest_peak(report) <= bytes);
    CHECK(report["weights_hash"] == ample["weights_hash"]);
    recomputing += report["checkpointing"]["recomputations"] > 0 ? 1 : 0;
  }
  CHECK(refused > 0);
  CHECK(recomputing > 0);
}

TEST_CASE("full checkpoints really free memory") {
  const Words gpipe = training(0) + flags("--schedule gpipe --checkpoint-activations");
  const Json off = train(gpipe + Words{"off"});
  const Json full = train(gpipe + Words{"full"});
  const Json& saving = full["checkpointing"];
  CHECK(off["checkpointing"]["memory_savings"] == 0);
  CHECK(saving["memory_savings"] > 0.8);
  CHECK(saving["layers"].size() == 4);
  CHECK(saving["recomputations"] == 2 * 8 * 4);
  CHECK(saving["memory_bytes"] == 8 * 4 * 128 * 128 * sizeof(float));
  CHECK(highest_peak(full) + saving["full_memory_bytes"].get<size_t>() / 2 < highest_peak(off));
}

TEST_CASE("--dynamic-batching micro changes the microbatches and not the mathematics") {
  const Words words = oracle_training("gpt2-tied") + flags("--microbatch-size 1 --steps 10");
  const Json fixed = train(stagecoach_on(0) + words);
  Json adapted = train(stagecoach_on(2) + words + flags("--dynamic-batching micro"));
  CHECK(adapted["batching"]["history"][1] == Json{3, 2});
  CHECK(adapted["steps"][3]["microbatch_size"] == 2);
  for (size_t step = 0; step < 10; ++step) {
    CHECK(adapted["steps"][step]["batch_size"] == 7);
    CHECK(std::abs(adapted["steps"][step]["loss"].get<double>() - fixed["steps"][step]["loss"].get<double>()) < 1e-4);
  }
  adapted["steps"].erase(adapted["steps"].begin() + 3, adapted["steps"].end());
  check_steps(adapted, "gpt2-tied");
}

TEST_CASE("--dynamic-batching global uses each sample once an epoch, and ends at --min-lr") {
  // One microbatch keeps at most one of three ranks busy, so the batch must grow.
  const Words words = Words{"train", "--model", oracle("llama/model"), "--data", oracle("text.txt")} +
                      flags("--seq-len 19 --epochs 2 --threads 1 --lr-schedule cosine --schedule gpipe");
  const Words growing = stagecoach_on(3) + words +
                        flags("--dynamic-batching global --batch-size 6 --microbatch-size 6 --max-batch-size 17");

  // With weights that never change, the total loss tells which samples were seen.
  const Json frozen = train(growing + flags("--lr 0"));
  CHECK(frozen["batching"]["current_batch_size"] == 17);
  CHECK(frozen["batching"]["batch_size_changes"] == frozen["batching"]["history"].size() - 1);
  CHECK(std::abs(total_loss(frozen) - total_loss(train(stagecoach_on(0) + words + flags("--lr 0")))) < 0.01);

  const Json steps = train(growing + flags("--lr 1e-3 --min-lr 2e-5 --warmup-steps 2"))["steps"];
  size_t samples = 0;
  for (size_t step = 0; step < steps.size(); ++step) {
    samples += steps[step]["batch_size"].get<size_t>();
    if (step >= 2) CHECK(steps[step]["lr"] < steps[step - 1]["lr"]);
  }
  CHECK(samples == 2 * 208);
  CHECK(steps[1]["lr"] == 1e-3);
  CHECK(steps.back()["lr"] == 2e-5);
}

TEST_CASE("a growing batch stops short of the budget") {
  // A sample must outweigh the few MiB by which the resident pages of the program's files vary between runs.
  const Words words = flags(
      "--model gpt-small --schedule gpipe --checkpoint-activations off --seq-len 256 --batch-size 1 --partition 3,3");
  // A batch of 4 then just stays under the threshold of 85%.
  const size_t bytes = highest_peak(plan(2, words + flags("--batch-size 4"))) * 100 / 84;
  const Json report =
      train(training(2) + words + budget(bytes) + flags("--dynamic-batching global --max-batch-size 9 --steps 8"));
  CHECK(report["batching"]["current_batch_size"] > 1);
  CHECK(report["batching"]["current_batch_size"] <= 4);
  CHECK(highest_peak(report) <= bytes);
}

}  // namespace stagecoach::test
