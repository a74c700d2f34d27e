// Runs that go wrong, and runs at the limits.

#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {

TEST_CASE("weights that the last update ruined are not a finished model") {
  for (const size_t ranks : {0U, 2U}) {
    const SavedRun saved(flags("--steps 1 --lr 1e30"));
    check_failure(run(saved.command({ranks})), 1, {"after the update", "step 1", "not saved"});
    CHECK(saved.status() == "failed");
    CHECK(names_in(saved.out()) == Words{".lock", "metrics.jsonl", "status"});
  }
  check_failure(run(stagecoach_on(0) + oracle_training("gpt2-tied") + flags("--steps 1 --lr 1e30")), 1,
                {"after the update"});
}

TEST_CASE("a ruined run keeps its good snapshot, and goes on from it under another rate only when told to") {
  const SavedRun saved(flags("--save-every 1 --keep 1"));
  saved.launch();
  const Words wild = flags("--steps 9 --lr 1e30");
  check_failure(run(saved.command({0, wild})), 2, {"--lr was 0.001", "--change-optimizer"});
  check_failure(run(saved.command({2, wild + flags("--change-optimizer")})), 1,
                {"step 5", saved.snapshot(3), "--resume --change-optimizer"});
  CHECK(names_in(saved.out() / "snapshots") == Words{"step-00000003"});

  const Words tame = flags("--lr 1e-4 --clip 0.5");
  CHECK(saved.launch({2, tame + flags("--steps 5 --change-optimizer")})["steps"][3]["lr"] == 1e-4);
  const Json report = saved.launch({0, tame + flags("--steps 6")});
  CHECK(report["changes"] == Json::parse(R"([{"step": 3, "option": "--clip", "from": "1", "to": "0.5"},
                                             {"step": 3, "option": "--lr", "from": "0.001", "to": "0.0001"}])"));
  check_failure(run(saved.command({0, tame + flags("--steps 7 --seed 9 --change-optimizer")})), 2, {"--seed was 0"});
}

TEST_CASE("however a rate ruins a run, what is left evaluates and can go on") {
  for (const char* rate : {"1e3", "1e6", "1e12"}) {
    INFO(std::string(rate));
    const SavedRun saved(Words{"--model", oracle("llama/model"), "--lr", rate} +
                         flags("--steps 8 --save-every 1 --keep 1"));
    const Outcome outcome = run(saved.command());
    CHECK((outcome.status == 0) == fs::exists(saved.out() / "model"));
    if (!fs::exists(saved.out() / "snapshots") || saved.saved_step() == 0) continue;
    CHECK(saved.launch({0, flags("--lr 0 --steps 9 --change-optimizer")})["finished"] == true);
    CHECK(json_of(stagecoach_on(0) +
                  Words{"eval", "--model", saved.out() / "model", "--data", oracle("text.txt")})["loss"]
              .is_number());
  }
}

TEST_CASE("snapshots share the records of earlier steps, and lose no weights with them") {
  const SavedRun saved(flags("--batch-size 1 --seq-len 2"));
  saved.launch({0, flags("--steps 790 --save-every 260 --keep 3")});
  const Words pieces = names_in(saved.snapshot(790) / "earlier-steps");
  REQUIRE(pieces.size() == 2);
  CHECK(fs::hard_link_count(saved.snapshot(790) / "earlier-steps" / pieces[0]) == 3);
  CHECK(std::ranges::count(contents_of(saved.snapshot(790) / "steps.jsonl"), '\n') == 790 - 768);
  saved.check_resumes();

  flip_bit(saved.snapshot(792) / "earlier-steps" / pieces[1], 50);
  const Outcome outcome = run(saved.command({0, flags("--steps 793")}));
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "256 steps are damaged"));
  CHECK(saved.metrics().size() == 793 - 256);
}

TEST_CASE("a step of very many microbatches is planned as rounds, which change no bit") {
  // The limit on addresses is what a plan of every microbatch would break.
  const Words huge = flags("--batch-size 1048576 --microbatch-size 1 --memory-budget 100MiB");
  check_failure(run(Words{"sh", "-c", R"(ulimit -v 900000 && exec "$@")", "sh"} + stagecoach_on(0) +
                    oracle_training("llama") + huge),
                2, {"--memory-budget"});

  const Words training =
      oracle_training("gpt2-tied") + flags("--batch-size 600 --microbatch-size 1 --seq-len 2 --steps 2");
  const Scratch scratch;
  const fs::path whole = scratch.write(
      "whole.csv", output_of(stagecoach_on(0) + flags("schedule --schedule 1f1b --ranks 1 --microbatches 600 --csv")));
  const Json expected = train(stagecoach_on(0) + training + Words{"--schedule", whole});
  REQUIRE(expected["steps"][0]["batch_size"] == 600);
  for (const char* schedule : {"gpipe", "zb-v"}) {
    const Json report = train(stagecoach_on(2) + training + Words{"--schedule", schedule});
    check_same_run(report, expected);
    CHECK(report["per_rank"][0]["peak_in_flight"] <= 256);
  }
}

TEST_CASE("a key that is not read takes no memory") {
  const Scratch scratch;
  std::string line = R"({"text": "The coach left at dawn, with the mail.", "meta": [)";
  while (line.size() < 6 * kMiB) line += "{},";
  const fs::path data = scratch.write("data.jsonl", line + "{}]}\n");
  const Json report = train(stagecoach_on(0) + Words{"train", "--model", oracle("llama/model"), "--data", data} +
                            flags("--seq-len 8 --threads 1"));
  CHECK(report["per_rank"][0]["peak_rss_bytes"] < 100 * kMiB);
}

}  // namespace stagecoach::test
