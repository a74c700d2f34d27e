#include <doctest/doctest.h>

#include <csignal>

#include "base/strings.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

Words without_threads(Words words) {
  const auto threads = std::ranges::find(words, "--threads");
  words.erase(threads, threads + 2);
  return words;
}

/// Those that have ended stay listed until someone waits for them.
void await_no_members(const Process& job) {
  await("the ranks' end", [&] {
    return std::ranges::none_of(job.members(), [](pid_t id) { return is_there(fmt::format("/proc/{}/exe", id)); });
  });
}

}  // namespace

TEST_CASE("--ranks starts the ranks, with the hash of mpirun's, and a resume does not recall it") {
  const SavedRun saved;
  const Json report = saved.launch({0, flags("--ranks 3")});
  CHECK(report["ranks"] == 3);
  check_same_run(report, saved.unbroken({2}));
  CHECK(saved.launch({0, flags("--steps 4")})["ranks"] == 1);

  const Words eval{"eval", "--model", saved.out() / "model", "--data", oracle("text.txt")};
  CHECK(json_of(stagecoach_on(0) + eval + flags("--ranks 2"))["loss"] == json_of(stagecoach_on(2) + eval)["loss"]);
}

TEST_CASE("--ranks auto starts what plan says, and keeps the replicas and the hash") {
  for (const char* replicas : {"1", "2"}) {
    Words training = without_threads(oracle_training("llama")) + flags("--microbatch-size 1 --no-save") +
                     Words{"--replicas", replicas};
    const Json report = train(stagecoach_on(0) + training + flags("--ranks auto"));
    CHECK(report["weights_hash"] == train(stagecoach_on(2) + training)["weights_hash"]);
    training.front() = "plan";
    CHECK(report["ranks"] == json_of(stagecoach_on(0) + training + flags("--ranks auto"))["per_rank"].size());
  }
}

TEST_CASE("under mpirun --ranks starts nothing, and says so if it differs") {
  const Scratch scratch;
  const Words training = oracle_training("llama") + Words{"--no-save", "--report", scratch / "report.json"};
  for (const auto& [ranks, warns] : {std::pair("3", true), {"2", false}, {"auto", false}}) {
    const Outcome outcome = run(stagecoach_on(2) + training + Words{"--ranks", ranks});
    CHECK(contains(outcome.err, "is ignored, since the launcher started 2 ranks") == warns);
    CHECK(read_json_object(scratch / "report.json")["ranks"] == 2);
  }
}

TEST_CASE("the ranks get words that mpirun would take for its own, and the input") {
  const Words generate =
      stagecoach_on(0) + Words{"generate", "--model", oracle("llama/model")} + flags("--temperature 0 --max-tokens 5");
  for (const Words& options : {Words{"--prompt", ":"}, Words{"--prompt", " -mca"},
                               Words{"--prompt", "a", "--system", ""}, flags("--chat --chat-template chatml")}) {
    CHECK(output_of(generate + options + flags("--ranks 2"), "a\n") == output_of(generate + options, "a\n"));
  }
}

TEST_CASE("a command that reads no input leaves it to the script around it") {
  const Words script{"sh", "-c", R"("$@" > /dev/null; cat)", "sh"};
  CHECK(output_of(script + stagecoach_on(0) + oracle_training("llama") + flags("--ranks 2"), "next\n") == "next\n");
}

TEST_CASE("bad input under --ranks gives one message and its status") {
  const Words training = stagecoach_on(0) + oracle_training("llama");
  const Outcome missing = run(training + flags("--ranks 2 --val-data absent.txt"));
  check_failure(missing, 2, {"absent.txt"});
  CHECK(trim(missing.err) == missing.errors().front());
  check_failure(run(training + flags("--ranks 0")), 2, {"--ranks"});
  check_failure(run(training + flags("--ranks many")), 2, {"auto, or a number"});
  check_failure(run(training + flags("--ranks 65536")), 2, {"too many"});
  check_failure(run(training + flags("--ranks auto")), 2, {"Leave out --threads"});
  check_failure(run(Words{"env", "OMPI_MCA_plm=absent"} + training + flags("--ranks 2")), 1, {"could not start"});
}

TEST_CASE("under --ranks, a signal to the process or to its group finishes the step and saves") {
  for (const auto& [signal, name] :
       {std::pair(SIGINT, "Ctrl-C"), {SIGTERM, "SIGTERM"}, {SIGHUP, "SIGHUP"}, {SIGUSR1, "SIGUSR1"}}) {
    const SavedRun saved;
    Process job(saved.command({0, endless() + flags("--ranks 2")}));
    job.await_output("step 1/");
    kill(signal == SIGUSR1 ? job.id() : -job.id(), signal);
    const Outcome outcome = job.finish();
    INFO(outcome.out, outcome.err);
    CHECK(outcome.status == (signal == SIGUSR1 ? 0 : 128 + signal));
    CHECK(outcome.errors().empty());
    CHECK(contains(outcome.out, fmt::format("Stopped by {} after step {}.", name, saved.saved_step())));
    CHECK(saved.status() == "stopped");
    saved.check_resumes();
  }
}

TEST_CASE("under --ranks, a closed pipe saves the run, and a result that cannot be written is a failure") {
  const SavedRun piped;
  run(Words{"sh", "-c", R"("$@" | grep -q "step 1/")", "sh"} + piped.command({0, endless() + flags("--ranks 2")}));
  CHECK(piped.status() == "stopped");
  CHECK(piped.metrics().size() == piped.saved_step());

  const Words generate{"generate", "--model", oracle("llama/model"), "--prompt", "a", "--ranks", "2"};
  check_failure(run(Words{"sh", "-c", R"("$@" > /dev/full)", "sh"} + stagecoach_on(0) + generate), 1,
                {"cannot write the output"});
}

TEST_CASE("no rank outlives the process that started it") {
  for (const int signal : {SIGINT, SIGKILL}) {
    Process job(stagecoach_on(0) + oracle_training("llama") + endless() + flags("--no-save --ranks 2"));
    job.await_output("step 1/");
    kill(job.id(), signal);
    CHECK(job.finish().status == 128 + signal);
    await_no_members(job);
  }
}

TEST_CASE("a rank that dies under --ranks ends the job") {
  Process job(stagecoach_on(0) + oracle_training("llama") + endless() + flags("--no-save --ranks 2"));
  job.await_output("step 1/");
  kill(process_of_rank(job.members(), 1), SIGKILL);
  check_failure(job.finish(), 128 + SIGKILL, {"rank 1", "died"});
}

}  // namespace stagecoach::test
