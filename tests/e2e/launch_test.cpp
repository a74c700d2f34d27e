#include <doctest/doctest.h>

#include <fmt/core.h>
#include <sched.h>

#include "base/strings.h"
#include "cluster/topology.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

/// What `plan` prints for one node of one core, which any machine can stand in for.
std::string plan_for_one_core(const SavedRun& saved, const Words& options) {
  Words words = saved.arguments();
  words.front() = "plan";
  const auto threads = std::ranges::find(words, "--threads");
  words.erase(threads, threads + 2);
  const Outcome outcome = run(stagecoach_on(0) + words + Words{"--nodes", "1", "--cores-per-node", "1"} + options);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

/// Runs a job script as Slurm would, in `site`. Its `scontrol` only writes down its arguments.
Outcome submit(const Scratch& site, const Words& script) {
  fs::permissions(site.write("scontrol", "#!/bin/sh\necho \"scontrol $*\"\n"), fs::perms::owner_all);
  const std::string path = join({site.path(), fs::path(stagecoach_on(0).front()).parent_path(),
                                 fs::path(mpirun_words().front()).parent_path(), environment("PATH").value_or("")},
                                ":");
  return run(Words{"env", "--chdir", site.path(), "PATH=" + path, "SLURM_JOB_ID=77", "OMPI_ALLOW_RUN_AS_ROOT=1",
                   "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_pml=ob1", "bash"} +
             script);
}

}  // namespace

TEST_CASE("the command that plan recommends runs, as planned") {
  const Scratch site;
  const SavedRun saved;
  const Json plan = Json::parse(plan_for_one_core(saved, {"--json", "--report", "report.json"}));
  CHECK(submit(site, {"-c", plan["command"].get<std::string>()}).status == 0);
  const Json report = read_json_object(site / "report.json");
  CHECK(report["schedule"] == plan["schedule"]);
  check_same_run(report, saved.unbroken());
}

TEST_CASE("the Slurm script queues itself again while the run is stopped, and only then") {
  const Scratch site;
  const SavedRun saved({}, site / "it's $(a) run");
  const Words script{site.write("job.sh", plan_for_one_core(saved, {"--slurm", "--time-limit", "0.001s"}))};
  const auto requeued = [&] {
    const Outcome outcome = submit(site, script);
    INFO(outcome.err);
    CHECK(outcome.status == 0);
    return contains(outcome.out, "scontrol requeue 77");
  };
  for (const std::string& path : {script.front(), source_path("hostfiles/slurm.sbatch")}) {
    CHECK(contains(contents_of(path), "\nunset SRUN_CPUS_PER_TASK\n"));
  }
  CHECK(requeued());
  File::create(saved.out() / "STOP");
  CHECK(!requeued());
  CHECK(saved.status() == "paused");
  CHECK(!requeued());
  CHECK(saved.status() == "finished");
  CHECK(saved.saved_step() == 3);
}

TEST_CASE("the Slurm script queues itself again if its signal ends a rank at the start, but not after a failure") {
  const Scratch site;
  const Words script{site.write("job.sh", plan_for_one_core(SavedRun(), {"--slurm"}))};
  const auto after = [&](std::string_view ending) {
    fs::permissions(site.write("stagecoach", fmt::format("#!/bin/sh\n{}\n", ending)), fs::perms::owner_all);
    return submit(site, script);
  };
  CHECK(contains(after("kill -USR1 $$").out, "scontrol requeue 77"));
  const Outcome failed = after("exit 2");
  CHECK(failed.status == 2);
  CHECK(!contains(failed.out, "requeue"));
}

TEST_CASE("a run saves on a file system without locks, and asks MPI for MPI_THREAD_MULTIPLE") {
  const SavedRun saved;
  const Outcome outcome = run(stagecoach_on(2, {"-x", "LD_PRELOAD=" STAGECOACH_ODD_CLUSTER}) + saved.arguments());
  INFO(outcome.err);
  CHECK(saved.status() == "finished");
  CHECK(contains(outcome.err, "has no locks"));
  CHECK(contains(outcome.err, "MPI thread level 3"));
}

TEST_CASE("OMP_PROC_BIND does not put unbound ranks on one core") {
  cpu_set_t all;
  REQUIRE(sched_getaffinity(0, sizeof all, &all) == 0);
  const SavedRun saved;
  Process job(stagecoach_on(2, {"-x", "OMP_PROC_BIND=true"}) + saved.arguments() + endless() +
              Words{"--threads", "2", "--save-every", "2"});
  job.await_output("saved a snapshot");
  for (const fs::path& thread :
       fs::directory_iterator(fmt::format("/proc/{}/task", process_of_rank(job.members(), 1)))) {
    cpu_set_t allowed;
    REQUIRE(sched_getaffinity(std::stoi(thread.filename()), sizeof allowed, &allowed) == 0);
    CHECK(CPU_EQUAL(&allowed, &all));
  }
}

TEST_CASE("a task that srun left on one of its job's cores is told of --cpus-per-task") {
  const Words as_task{"env",
                      "SLURM_STEP_ID=0",
                      "SLURM_JOB_CPUS_PER_NODE=4096(x2)",
                      "taskset",
                      "-c",
                      std::to_string(allowed_cores().front())};
  const Outcome outcome =
      run(as_task + stagecoach_on(0) +
          Words{"train", "--model", oracle("llama/model"), "--data", oracle("text.txt"), "--steps", "1"});
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  if (available_cores() > 1) CHECK(contains(outcome.err, "--cpus-per-task"));
}

TEST_CASE("processes that a launcher started and MPI did not join stop, and say so") {
  const Words training = stagecoach_on(0) + oracle_training("llama");
  const Words step = flags("env SLURM_STEP_ID=0 SLURM_NTASKS=4");
  check_failure(run(step + flags("SLURM_STEP_NUM_TASKS=4") + training), 2, {"srun started 4 tasks", "--mpi=pmix"});
  check_failure(run(flags("env PMI_SIZE=2") + training), 2, {"2 processes", "mpirun"});
  output_of(step + flags("SLURM_STEP_NUM_TASKS=1") + training);
  output_of(step + flags("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1") + training);
  output_of(flags("env SLURM_NTASKS=4") + training);
}

TEST_CASE("plan spreads a model that no node could hold over all the cores") {
  const Scratch model;
  model.write("config.json", R"({"model_type": "llama", "hidden_size": 4096, "intermediate_size": 11008,
                                 "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000})");
  const Words planning =
      stagecoach_on(0) + Words{"plan",  "--model", model.path(), "--cores-per-node", "8", "--memory-per-node",
                               "48GiB", "--json",  "--nodes"};
  const Json plan = Json::parse(run(planning + Words{"4"}).out);
  CHECK(plan["fits"] == true);
  CHECK(plan["replicas"] == 1);
  CHECK(plan["ranks"].get<size_t>() * plan["threads"].get<size_t>() == 32);
  // Its weights, gradients and moments are 100 GiB.
  check_failure(run(planning + Words{"2"}), 2, {"--nodes 2", "fits"});
}

}  // namespace stagecoach::test
