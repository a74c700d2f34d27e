#include <doctest/doctest.h>

#include <csignal>
#include <cstdlib>

#include "e2e/saved_run.h"
#include "e2e/virtual_cluster.h"

namespace stagecoach::test {
namespace {

/// On a machine that cannot make them, it ends the program with the status that CTest reports as skipped.
VirtualCluster make_hosts() {
  if (const std::string obstacle = VirtualCluster::obstacle(); !obstacle.empty()) {
    fmt::print(stderr, "This machine cannot make namespaces: {}\n", obstacle);
    std::exit(STAGECOACH_SKIPPED);
  }
  return {};
}

/// Starts a run on three hosts, calls `fault` once it has saved, and returns how the job ends.
Outcome disturb(const VirtualCluster& cluster, const SavedRun& saved, const std::function<void()>& fault) {
  Process job(cluster.stagecoach(1) + saved.arguments() + endless() + Words{"--save-every", "5", "--timeout", "3s"});
  job.await_output("saved a snapshot");
  fault();
  return job.finish();
}

}  // namespace

TEST_CASE("three hosts give the bits of one") {
  const VirtualCluster cluster = make_hosts();
  const SavedRun saved({"--replicas", "2"}, cluster.disk() / "run");
  const Json report = train(cluster.stagecoach(2) + saved.arguments());
  check_same_run(report, saved.unbroken({2}));
  Words hosts;
  for (const Json& rank : report["per_rank"]) hosts.push_back(rank["host"]);
  CHECK(hosts == Words{"node1", "node1", "node2", "node2", "node3", "node3"});
}

TEST_CASE("a cut link ends the job on both sides of it, and the run resumes") {
  const VirtualCluster cluster = make_hosts();
  const SavedRun saved({}, cluster.disk() / "run");
  const Outcome outcome = disturb(cluster, saved, [&] { cluster.set_link(2, false); });
  // The status is 1 from an mpirun that does not wait for the lost host, and 137 from one that has to be killed.
  check_failure(outcome, outcome.status == 1 ? 1 : 128 + SIGKILL, {"waited for", "rank 2 on node3", "unreachable"});
  await("the end of the rank that was cut off", [&] { return cluster.processes_on(2).size() <= 1; });
  cluster.set_link(2, true);
  saved.check_resumes(cluster.stagecoach(1));
}

TEST_CASE("a dead rank on another host is named") {
  const VirtualCluster cluster = make_hosts();
  const SavedRun saved({}, cluster.disk() / "run");
  check_failure(disturb(cluster, saved, [&] { kill(process_of_rank(cluster.processes_on(1), 1), SIGKILL); }),
                128 + SIGKILL, {"rank 1 on node2 died"});
}

TEST_CASE("a frozen rank on another host ends the job, and the run resumes") {
  const VirtualCluster cluster = make_hosts();
  const SavedRun saved({}, cluster.disk() / "run");
  check_failure(disturb(cluster, saved, [&] { kill(process_of_rank(cluster.processes_on(1), 1), SIGSTOP); }), 1,
                {"waited for", "rank 1 on node2", "frozen"});
  saved.check_resumes(cluster.stagecoach(1));
}

TEST_CASE("a full disk ends the job, and the run resumes once there is room") {
  const VirtualCluster cluster = make_hosts();
  const SavedRun saved({"--keep", "1000"}, cluster.disk() / "run");
  const fs::path ballast = cluster.disk() / "ballast";
  File::create(ballast).append(std::string(3 * kMiB, 'x'));
  check_failure(disturb(cluster, saved, [] {}), 1, {"No space left on device"});
  CHECK(saved.saved_step() > 0);
  fs::remove(ballast);
  saved.check_resumes(cluster.stagecoach(1));
}

}  // namespace stagecoach::test
