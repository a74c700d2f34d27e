#include <doctest/doctest.h>
#include <fmt/core.h>

#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

Json status_of(const SavedRun& saved) { return json_of(stagecoach_on(0) + Words{"status", saved.out()}); }

TEST_CASE("status tells a live run from a dead one, and compares runs") {
  const Scratch scratch;
  const SavedRun saved;
  {
    Process job(saved.command({0, endless() + Words{"--save-every", "2", "--html", scratch / "page.html"}}));
    job.await_output("saved a snapshot");
    const Json live = status_of(saved);
    CHECK(live["state"] == "running");
    CHECK(live["steps"] == 500000);
    CHECK(live["seconds_left"] > 0);
    CHECK(contains(contents_of(scratch / "page.html"), "Running, at step "));
    CHECK(contains(contents_of(scratch / "page.html"), "http-equiv=\"refresh\""));
    job.kill_all();
    job.finish();
  }
  CHECK(status_of(saved)["state"] == "dead");
  CHECK(contains(output_of(stagecoach_on(0) + Words{"status", saved.out()}), "stagecoach train --resume --out"));

  const SavedRun other(flags("--lr 0.002"));
  other.launch();
  CHECK(status_of(other)["seconds_left"] == nullptr);
  const std::string table = output_of(stagecoach_on(0) + Words{"status", saved.out(), other.out()});
  for (const char* part : {"dead", "finished", "3 of 3", "--lr", "0.002"}) CHECK(contains(table, part));
  CHECK(!contains(table, "--seed"));
  CHECK(json_of(stagecoach_on(0) + Words{"status", fixture("release-0.1.0/full")})["step"] == 2);
  check_failure(run(stagecoach_on(0) + Words{"status", scratch.path()}), 2, {"holds no run"});
}

/// Far more work than a test has time for, in small pieces.
struct LongWork {
  Scratch scratch;
  std::string text = scratch.write("long.txt", std::string(4 * kMiB, 'a'));
  fs::path out = scratch / "run";

  Words training(size_t ranks, std::string_view options) const {
    return stagecoach_on(ranks) + flags("train --model gpt-small --seq-len 64 --microbatch-size 1 --threads 1") +
           flags(options) + Words{"--out", out};
  }

  /// Makes the STOP file once the run has begun, and returns what it then says.
  std::string pause(const Words& command) const {
    Process job(command);
    job.await_output("Output  ");
    File::create(out / "STOP");
    const Outcome outcome = job.finish(60);
    INFO(outcome.out, outcome.err);
    CHECK(outcome.status == 0);
    CHECK(contents_of(out / "status") == "paused\n");
    CHECK(!fs::exists(out / "model"));
    return outcome.out;
  }
};

TEST_CASE_FIXTURE(LongWork, "a stop ends a long step on every rank, and leaves the weights as they were") {
  const Words data{"--data", text};
  const Json start = train(
      stagecoach_on(0) + flags("train --model gpt-small --seq-len 8 --batch-size 1 --steps 1 --lr 0 --no-save") + data);
  for (const auto& [ranks, options] : {std::pair(2U, "--schedule zb-v"), {4U, "--schedule 1f1b --replicas 2"}}) {
    const std::string said = pause(training(ranks, "--batch-size 4000 --resume") + flags(options) + data);
    CHECK(contains(said, "Stopped by the STOP file after step 0."));
    CHECK(contains(said, start["weights_hash"].get<std::string>()));
  }
}

TEST_CASE_FIXTURE(LongWork, "a stop ends a long validation") {
  CHECK(contains(pause(training(2, "--batch-size 2") + Words{"--data", text, "--val-data", text}),
                 "Stopped by the STOP file after step 0."));
}

TEST_CASE_FIXTURE(LongWork, "a stop ends DPO's reference pass, which goes on from there") {
  std::string rows = "prompt,chosen,rejected\n";
  for (size_t row = 0; row < 50'000; ++row) rows += fmt::format("{},a good answer,a bad answer\n", row);
  pause(training(2, "--batch-size 2") + Words{"--data", scratch.write("pairs.csv", rows)});
  std::uint64_t measured = 0;
  File::open(out / "snapshots/training.reference").read(0, std::as_writable_bytes(std::span(&measured, 1)));
  CHECK((measured > 0 && measured < 50'000));
}

}  // namespace
}  // namespace stagecoach::test
