#include <doctest/doctest.h>

#include <csignal>

#include "cluster/topology.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"
#include "e2e/weights.h"

namespace stagecoach::test {
namespace {

/// Its gradients fill several buckets, and its layers many pages.
Words bucketed_model() { return flags("--model gpt-tiny --seq-len 16 --batch-size 4 --microbatch-size 1"); }

}  // namespace

TEST_CASE("16 ranks, as 4 stages of 4 replicas, match the oracle over shared memory and TCP") {
  const Words training = oracle_training("llama") + flags("--replicas 4 --microbatch-size 1");
  check_gradients(first_gradients(stagecoach_on(16) + training), "llama");
  const Json report = train(stagecoach_on(16, over_tcp()) + training);
  check_steps(report, "llama");
  check_same_run(report, train(stagecoach_on(16) + training + flags("--schedule gpipe")));
}

TEST_CASE("a snapshot of shared-out moments resumes on any number of replicas, with every number in its place") {
  for (const char* optimizer : {"adamw", "adamw-8bit"}) {
    INFO(std::string(optimizer));
    // A step of one microbatch is all one replica's, so the others add only zeros, and every count gives the same bits.
    const SavedRun saved(flags("--batch-size 5 --microbatch-size 5 --clip 0 --optimizer") + Words{optimizer});
    saved.launch({3, flags("--replicas 3 --steps 1")});
    saved.launch({4, flags("--replicas 2 --steps 2")});
    saved.launch({0, flags("--steps 3")});
    const Json last = saved.launch({5, flags("--replicas 5 --steps 5")});
    CHECK(last["weights_hash"] == saved.unbroken({0, flags("--steps 5")})["weights_hash"]);
    const Scratch out;
    output_of(stagecoach_on(0) + Words{"export", saved.out(), "--out", out / "model"});
    CHECK(contents_of(out / "model/model.safetensors") == contents_of(saved.out() / "model/model.safetensors"));
  }
}

TEST_CASE("sums in many buckets give one hash under any schedule, and ranks write the model that rank 0 would") {
  const SavedRun saved(bucketed_model() + flags("--replicas 2"));
  const Json expected = saved.launch({6, flags("--schedule zb-h1")});
  CHECK(saved.unbroken({2})["per_rank"][0]["sum_messages"] > 4);
  for (const char* options : {"--schedule zb-v", "--schedule interleaved --checkpoint-activations full"}) {
    check_same_run(saved.unbroken({4, flags(options)}), expected);
  }
  const SavedRun streamed(bucketed_model() + flags("--replicas 2 --save-every 0"));
  train(stagecoach_on(2) + streamed.arguments());
  CHECK((contents_of(saved.out() / "model/model.safetensors") ==
         contents_of(streamed.out() / "model/model.safetensors")));
}

TEST_CASE("a replica holds only its share of the moments, and the plan knows it") {
  const Words training = flags("train --model gpt-small --seq-len 8 --batch-size 4 --steps 2 --threads 1 --data") +
                         Words{oracle("text.txt")};
  const Json lone = train(stagecoach_on(1) + training)["per_rank"][0];
  const Json shared = train(stagecoach_on(4) + training + flags("--replicas 4"))["per_rank"][3];
  // Six of 16 bytes for each of 10.8 million parameters, less the scratch of the sum.
  CHECK(shared["peak_rss_bytes"].get<size_t>() + 45 * kMiB < lone["peak_rss_bytes"].get<size_t>());
  CHECK(shared["peak_rss_bytes"] <= shared["planned_rss_bytes"]);
}

TEST_CASE("a rank that is killed while replicas sum and flush ends the job with one message, and the run resumes") {
  for (const size_t rank : {0U, 3U}) {
    // Such small steps are nearly all sum, and each one's snapshot is flushed during the next.
    const SavedRun saved(bucketed_model() + flags("--replicas 2"));
    Process job(stagecoach_on(4, rank == 0 ? Words{} : over_tcp()) + saved.arguments() + endless() +
                flags("--save-every 1"));
    job.await_output("saved a snapshot of step 3");
    const pid_t victim = process_of_rank(job.members(), rank);
    await("a flush", [&] { return names_in(saved.out() / "snapshots").front().starts_with(".unfinished"); });
    kill(victim, SIGKILL);
    check_failure(job.finish(), 128 + SIGKILL, {"rank " + std::to_string(rank), "died"});
    const Split rest{2, {"--steps", std::to_string(saved.saved_step() + 2)}};
    check_same_run(saved.launch(rest), saved.unbroken(rest));
  }
}

TEST_CASE("mpirun with no flags gives the ranks all the cores, and a binding that the user chose stays") {
  const Words training = stagecoach_on(0) +
                         flags("train --model gpt-tiny --steps 1 --batch-size 1 --seq-len 8 --data") +
                         Words{oracle("text.txt")};
  const Words launcher{mpirun_words().front(), "--allow-run-as-root", "--mca", "pml", "ob1", "-n", "1"};
  CHECK(train(launcher + training)["per_rank"][0]["threads"] == available_cores());
  CHECK(contains(output_of(launcher + training), "Placement    CPUs of"));
  CHECK(train(launcher + flags("--bind-to core") + training)["per_rank"][0]["threads"] == 1);
  CHECK(!contains(output_of(launcher + flags("--map-by core") + training), "Placement"));
}

TEST_CASE("plan gives the total time, what it assumed, and when fewer nodes would do") {
  const Words planning = stagecoach_on(0) + flags("plan --model llama-small --steps 50 --nodes 8 --cores-per-node 64");
  const Json plan = json_of(planning);
  CHECK(plan["total_seconds"] == 50 * plan["step_seconds"].get<double>());
  const Outcome script = run(planning + flags("--slurm --out run"));
  for (const char* part : {"data.txt. Give --data", "Give --memory-per-node", "Fewer nodes would do as well"}) {
    CHECK(contains(script.err, part));
    CHECK(contains(script.out, part));
  }
  CHECK(!contains(script.err, "--cores-per-node"));
  CHECK(contains(script.err, "total time for 50 steps"));
  const auto step = [](const char* network) {
    return json_of(stagecoach_on(0) + flags("plan --model llama-small --ranks 2 --replicas 2 --threads 1") +
                   flags(network))["step_seconds"];
  };
  // Each plan times this machine anew, so the links differ by far more than that can.
  const Json fast = step("--network-gbits 10");
  CHECK(step("--network-gbits 0.01") > fast);
  CHECK(step("--network-latency 2000") > fast);
}

}  // namespace stagecoach::test
