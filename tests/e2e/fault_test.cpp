#include <doctest/doctest.h>

#include <csignal>

#include "base/strings.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

/// Sends `signal` to one of three ranks once they have saved, and returns how the job ends.
Outcome strike(const SavedRun& saved, size_t rank, int signal, const Words& mpi_options = {}) {
  const Words timeout{"--timeout", signal == SIGSTOP ? "2s" : "10m"};
  Process job(stagecoach_on(3, mpi_options) + saved.arguments() + endless() + timeout + Words{"--save-every", "5"});
  job.await_output("saved a snapshot");
  kill(process_of_rank(job.members(), rank), signal);
  return job.finish();
}

/// One rank for each command.
Outcome run_together(const Words& first, const Words& second, const Words& mpi_options = {}) {
  return run(mpirun_words() + mpi_options + Words{"-n", "1"} + first + Words{":", "-n", "1"} + second);
}

/// `stagecoach`, unable to write a file of over 20 KiB.
Words with_small_files() { return Words{"sh", "-c", R"(ulimit -f 40 && exec "$@")", "sh"} + stagecoach_on(0); }

}  // namespace

TEST_CASE("a dead rank ends the job, and is named") {
  for (const size_t rank : {0U, 2U}) {
    const SavedRun saved;
    check_failure(strike(saved, rank, SIGKILL), 128 + SIGKILL, {"rank " + std::to_string(rank), "died"});
    saved.check_resumes();
  }
}

TEST_CASE("a dead rank is named over TCP too, where the others lose MPI with it") {
  for (const size_t rank : {0U, 2U}) {
    const SavedRun saved;
    check_failure(strike(saved, rank, SIGKILL, over_tcp()), 128 + SIGKILL, {"rank " + std::to_string(rank), "died"});
    saved.check_resumes();
  }
}

TEST_CASE("a frozen rank ends the job after --timeout, with who waited for what from whom") {
  for (const size_t rank : {0U, 1U}) {
    const SavedRun saved;
    const Outcome outcome = strike(saved, rank, SIGSTOP);
    check_failure(outcome, 1, {"stagecoach: rank ", "--timeout", "frozen"});
    const std::string message = outcome.errors().front();
    CHECK(contains(message.substr(message.find(" waited for ")), "rank " + std::to_string(rank) + " on "));
    saved.check_resumes();
  }
}

TEST_CASE("a slow step does not trip --timeout") {
  // Rank 1 has only the head, and waits while rank 0 does seconds of work on one microbatch.
  const Json report =
      train(stagecoach_on(2) + oracle_training("gpt2-tied") +
            Words{"--model", "gpt-small", "--steps", "1", "--seq-len", "256", "--batch-size", "12", "--microbatch-size",
                  "12", "--partition", "6,0", "--checkpoint-activations", "full", "--timeout", "1s"});
  CHECK(report["finished"] == true);
}

TEST_CASE("a failed write is reported, and leaves the last snapshot and model whole") {
  const SavedRun saved;
  saved.launch();
  const std::string model = contents_of(saved.out() / "model/model.safetensors");
  const Words again = saved.arguments() + Words{"--resume"};
  const Words further = again + Words{"--steps", "4", "--keep", "1"};

  check_failure(run(with_small_files() + further), 1, {"snapshot could not be saved", "File too large"});
  // Shared memory is a file too.
  check_failure(run_together(stagecoach_on(0) + further, with_small_files() + further, over_tcp()), 1,
                {"rank 1", "part-00001.safetensors", "File too large"});
  check_failure(run(with_small_files() + again), 1, {"model.safetensors", "File too large"});

  CHECK(saved.saved_step() == 3);
  CHECK((contents_of(saved.out() / "model/model.safetensors") == model));
  saved.check_resumes();
}

TEST_CASE("ranks that disagree are found at the start") {
  const Scratch scratch;
  const Words training = oracle_training("gpt2-tied");
  const Words usual = stagecoach_on(0) + training;
  check_failure(run_together(usual, usual + Words{"--lr", "0.5"}), 2, {"rank 1", "--lr 0.5", "--lr 1e-3"});

  fs::copy(oracle("gpt2-tied/model"), scratch / "model");
  fs::copy(oracle("text.txt"), scratch / "text.txt");
  Words copies = usual + Words{"--model", scratch / "model"};
  std::ranges::replace(copies, oracle("text.txt"), (scratch / "text.txt").string());
  CHECK(run_together(usual, copies + Words{"--threads", "2"}).status == 0);
  flip_bit(scratch / "text.txt", 2000);
  check_failure(run_together(usual, copies), 2, {"rank 1", "--data", "differs"});
  flip_bit(scratch / "model/model.safetensors", 4000);
  check_failure(run_together(usual, copies), 2, {"rank 1", "the model", "differs"});

  // Another release is this one with another number in it.
  const std::string announced = run(stagecoach_on(0) + Words{"--version"}).out;
  const std::string number = std::string(trim(split(announced, ' ').back())) + '\0';
  std::string program = contents_of(usual.front());
  for (size_t at = 0; (at = program.find(number, at)) != std::string::npos; ++at) program[at] = 'X';
  const fs::path release = scratch.write("stagecoach", program);
  fs::permissions(release, fs::perms::owner_all);
  check_failure(run_together(usual, Words{release} + training), 2, {"rank 1", "version X", "Install one version"});
}

TEST_CASE("snapshots need a shared --out, and the model and data do not") {
  const Scratch first;
  const Scratch second;
  fs::copy(oracle("text.txt"), first / "text.txt");
  Words command = stagecoach_on(0) + oracle_training("gpt2-tied") + Words{"--out", "run"};
  std::ranges::replace(command, oracle("text.txt"), std::string("text.txt"));
  const auto run_apart = [&](const Words& words) {
    return run_together(Words{"--wdir", first.path()} + words, Words{"--wdir", second.path()} + words);
  };
  check_failure(run_apart(command), 2, {"rank 1", "--out run", "all hosts share", "--save-every 0"});
  CHECK(run_apart(command + Words{"--save-every", "0"}).status == 0);
  CHECK(names_in(first / "run") == Words{".lock", "metrics.jsonl", "model", "status"});
  CHECK(names_in(second.path()).empty());
}

}  // namespace stagecoach::test
