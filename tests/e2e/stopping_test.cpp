#include <doctest/doctest.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/strings.h"
#include "base/units.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

void check_stopped(Process& job, const SavedRun& saved, const std::string& cause, const std::string& status,
                   int exit_status = 0) {
  const Outcome outcome = job.finish();
  INFO(outcome.out, outcome.err);
  CHECK(outcome.status == exit_status);
  CHECK(contains(outcome.out, "Stopped by " + cause + " after step " + std::to_string(saved.saved_step()) + "."));
  CHECK(saved.metrics().size() == saved.saved_step());
  CHECK(saved.status() == status);
  CHECK(names_in(saved.out()) == Words{".lock", "metrics.jsonl", "snapshots", "status"});
  saved.check_resumes();
}

bool is_saving(const SavedRun& saved) {
  const Words names = names_in(saved.out() / "snapshots");
  return !names.empty() && names.front().starts_with(".unfinished");
}

void signal_all(const std::vector<pid_t>& processes, int signal) {
  for (const pid_t id : processes) kill(id, signal);
}

/// Leaves the job frozen with a snapshot half written or half removed.
void freeze_in_a_save(const Process& job, const SavedRun& saved) {
  const std::vector<pid_t> processes = job.members();
  await("a save", [&] {
    signal_all(processes, SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (is_saving(saved)) return true;
    signal_all(processes, SIGCONT);
    return false;
  });
}

}  // namespace

TEST_CASE("SIGUSR1 to mpirun, to one rank or to a lone process finishes the step and saves") {
  for (const size_t ranks : {0U, 2U, 3U}) {
    const SavedRun saved;
    Process job(saved.command({ranks, endless()}));
    job.await_output("step 1/");
    CHECK(saved.status() == "running");
    kill(ranks == 3 ? process_of_rank(job.members(), 2) : job.id(), SIGUSR1);
    check_stopped(job, saved, "SIGUSR1", "stopped");
  }
}

TEST_CASE("a STOP file pauses the run, and is gone for the next launch") {
  const SavedRun saved;
  Process job(saved.command({2, endless()}));
  job.await_output("step 1/");
  File::create(saved.out() / "STOP");
  check_stopped(job, saved, "the STOP file", "paused");
}

TEST_CASE("without mpirun, Ctrl-C, SIGTERM and SIGHUP finish the step and save") {
  for (const auto& [signal, name] : {std::pair(SIGINT, "Ctrl-C"), {SIGTERM, "SIGTERM"}, {SIGHUP, "SIGHUP"}}) {
    const SavedRun saved;
    Process job(saved.command({0, endless()}));
    job.await_output("step 1/");
    kill(job.id(), signal);
    check_stopped(job, saved, name, "stopped", 128 + signal);
  }
}

TEST_CASE("a closed pipe saves too, and nohup keeps a run going") {
  const SavedRun piped;
  run(Words{"sh", "-c", R"("$@" | grep -q "step 1/")", "sh"} + piped.command({0, endless()}));
  CHECK(piped.status() == "stopped");
  CHECK(piped.metrics().size() == piped.saved_step());

  const SavedRun saved;
  Process job(Words{"nohup"} + saved.command({0, endless()}));
  job.await_output("step 1/");
  kill(job.id(), SIGHUP);
  kill(job.id(), SIGUSR1);
  check_stopped(job, saved, "SIGUSR1", "stopped");
}

TEST_CASE("a second Ctrl-C ends the run inside its step") {
  const SavedRun saved(flags("--model gpt-small"));
  const Scratch scratch;
  Words command = saved.command({0, flags("--seq-len 256 --batch-size 4000")});
  std::ranges::replace(command, oracle("text.txt"), scratch.write("long.txt", std::string(kMiB, 'a')).string());
  Process job(command);
  await("the first step", [&] { return fs::exists(saved.out() / "metrics.jsonl"); });
  await("the end", [&] { return kill(job.id(), SIGINT) != 0 || !job.running(); });
  CHECK(job.finish().status == 128 + SIGINT);
  CHECK(saved.saved_step() == 0);
  CHECK(saved.status() == "stopped");
}

TEST_CASE("under mpirun, Ctrl-C and SIGTERM save the last whole step") {
  for (const Split& split : {Split{1}, Split{2}, Split{3, flags("--schedule zb-v")}}) {
    const SavedRun saved;
    Process job(saved.command({split.ranks, split.options + endless()}));
    job.await_output("step 1/");
    // A signal to one rank leaves the job all the time that a loaded machine may need.
    kill(split.ranks == 2 ? job.id() : process_of_rank(job.members(), split.ranks - 1),
         split.ranks == 2 ? SIGINT : SIGTERM);
    const Outcome outcome = job.finish();
    INFO(outcome.out, outcome.err);
    CHECK(outcome.status != 0);
    CHECK(contains(outcome.err, "ended by Ctrl-C or SIGTERM"));
    REQUIRE(saved.saved_step() > 0);
    CHECK(saved.saved_step() + 1 >= saved.metrics().size());
    CHECK(saved.status() == "stopped");
    saved.check_resumes();
  }
}

TEST_CASE("a signal during a validation saves that step, and the resume validates it") {
  const Scratch scratch;
  const SavedRun saved(Words{"--val-data", scratch.write("long.txt", std::string(100 * kKiB, 'a'))} +
                       flags("--eval-every 2 --keep-best"));
  Process job(saved.command({2, endless()}));
  job.await_output("saved a snapshot of step 0");
  await("the first step's record", [&] { return !saved.metrics().empty(); });
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  kill(process_of_rank(job.members(), 0), SIGTERM);
  job.finish();
  REQUIRE(saved.saved_step() > 0);
  MESSAGE("validation pending: ",
          read_json_object(saved.snapshot(saved.saved_step()) / "manifest.json")["state"]["validation_pending"]);
  saved.check_resumes();
}

TEST_CASE("a run without --out goes to a new folder under runs/, unless --no-save is given") {
  const Scratch site;
  const auto training = [&](size_t ranks) {
    return Words{"env", "--chdir", site.path()} + stagecoach_on(ranks) + oracle_training("llama");
  };
  output_of(training(0) + flags("--no-save"));
  check_failure(run(training(0) + flags("--no-save --out run")), 2, {"--no-save", "--out"});
  check_failure(run(training(0) + flags("--seq-len 99999")), 2, {"--seq-len"});
  CHECK(names_in(site.path()).empty());

  const std::string said = output_of(training(2) + flags("--time-limit 0.001s"));
  REQUIRE(names_in(site / "runs").size() == 1);
  const std::string out = "runs/" + names_in(site / "runs").front();
  CHECK(contains(said, "--out " + out + " --resume"));
  output_of(training(0) + Words{"--out", out, "--resume"});
  output_of(training(0));
  REQUIRE(names_in(site / "runs").size() == 2);
  for (const std::string& name : names_in(site / "runs")) {
    CHECK(contents_of(site / "runs" / name / "model/model.safetensors") ==
          contents_of(site / out / "model/model.safetensors"));
  }
}

TEST_CASE("a launch says that it starts afresh, or that the run has finished") {
  const SavedRun saved;
  CHECK(contains(run(saved.command()).out, "so the run starts at step 1"));
  const std::string again = run(saved.command()).out;
  CHECK(contains(again, "The run has already finished"));
  CHECK(!contains(again, "Checkpoint report"));
  CHECK(contains(again, "Weights hash"));
}

TEST_CASE("the model of a stopped run is not sought on the hub") {
  const Scratch site;
  const SavedRun saved({}, site / "run");
  saved.launch({0, {"--time-limit", "0.001s"}});
  for (const std::string name : {"run/model", "run/model/", "run"}) {
    check_failure(run(Words{"env", "--chdir", site.path(), "HF_HUB_OFFLINE=1"} + stagecoach_on(0) +
                      Words{"generate", "--model", name, "--prompt", "a"}),
                  2, {"--resume", "stagecoach export --from run "});
  }
}

TEST_CASE("--time-limit stops a run that would pass it, and no other") {
  const SavedRun saved;
  Process job(saved.command({2, endless() + Words{"--time-limit", "2s"}}));
  check_stopped(job, saved, "--time-limit", "stopped");
  CHECK(SavedRun().launch({0, {"--time-limit", "1h"}})["finished"] == true);
}

TEST_CASE("a run that diverges has failed, and saves no ruined weights") {
  const SavedRun saved({"--lr", "1e30", "--steps", "9"});
  check_failure(run(saved.command({2, {"--save-every", "1"}})), 1, {"at step 2", "--lr"});
  CHECK(saved.status() == "failed");
  CHECK(!fs::exists(saved.snapshot(1)));
}

TEST_CASE("a second job on one --out is refused, and a killed job leaves no lock") {
  const SavedRun saved;
  {
    Process job(saved.command({0, endless() + Words{"--save-every", "2"}}));
    job.await_output("saved a snapshot");
    kill(job.id(), SIGSTOP);
    check_failure(run(saved.command({2, endless()})), 2, {"in use by another job"});
  }
  saved.check_resumes();
}

TEST_CASE("SIGKILL at any moment loses nothing that was saved") {
  const size_t kills = parse_count(environment("STAGECOACH_TEST_KILLS").value_or("9")).value_or(0);
  REQUIRE(kills >= 3);
  const SavedRun saved({"--warmup-steps", "20"});
  std::mt19937 random(7);
  const auto pause_for_up_to = [&](unsigned milliseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % (1000 * milliseconds)));
  };
  size_t in_saves = 0;
  for (size_t round = 0; round < kills; ++round) {
    const size_t before = saved.saved_step();
    const Split& split = assorted_splits()[round % assorted_splits().size()];
    const Words saving{"--save-every", std::to_string(1 + random() % 3), "--keep", std::to_string(1 + random() % 2)};
    Process job(saved.command({split.ranks, split.options + endless() + saving}));
    // In turn: in a save, anywhere in training, and while the job starts.
    job.await_output(round % 3 == 2 ? "Stagecoach" : "saved a snapshot");
    pause_for_up_to(round % 3 == 2 ? 5 : 40);
    if (round % 3 == 0) freeze_in_a_save(job, saved);
    job.kill_all();
    const Outcome outcome = job.finish();
    INFO("kill ", round, "\n", outcome.out, outcome.err);
    CHECK(outcome.status != 0);
    CHECK(!contains(outcome.err, "damaged"));
    CHECK(saved.saved_step() >= before + (round % 3 == 2 ? 0 : 1));
    if (round % 3 != 2 && is_saving(saved)) ++in_saves;
  }
  MESSAGE(kills, " kills, ", in_saves, " of them in saves, over ", saved.saved_step(), " steps");
  CHECK(in_saves > 0);
  saved.check_resumes(stagecoach_on(2));
  CHECK(!is_saving(saved));
  CHECK(names_in(saved.out()) == Words{".lock", "metrics.jsonl", "model", "snapshots", "status"});
}

}  // namespace stagecoach::test
