#include <doctest/doctest.h>

#include "e2e/saved_run.h"

namespace stagecoach::test {

TEST_CASE("two and three replicas match the oracle, with the same bits under every schedule") {
  for (const size_t replicas : {2U, 3U}) {
    // The 7 sequences are shared as 4 and 3, or as 4, 2 and 1.
    const Words training =
        oracle_training("gpt2-tied") + Words{"--microbatch-size", "2", "--replicas", std::to_string(replicas)};
    const Json unpipelined = train(stagecoach_on(replicas) + training);
    check_steps(unpipelined, "gpt2-tied");
    for (const char* schedule : {"gpipe", "1f1b", "interleaved", "zb-h1", "zb-v", "v-half"}) {
      INFO(replicas, " replicas under ", schedule);
      check_same_run(train(stagecoach_on(2 * replicas) + training + Words{"--schedule", schedule}), unpipelined);
    }
  }
}

TEST_CASE("replicas match the oracle over TCP, and when one has nothing to do") {
  check_steps(train(stagecoach_on(4, over_tcp()) + oracle_training("llama") + Words{"--replicas", "2"}), "llama");
  check_steps(train(stagecoach_on(6) + oracle_training("qwen2") + Words{"--replicas", "3", "--microbatch-size", "5"}),
              "qwen2");
}

TEST_CASE("a replica count that cannot work is refused") {
  check_failure(run(stagecoach_on(3) + oracle_training("llama") + Words{"--replicas", "2"}), 2,
                {"--replicas 2", "3 ranks"});
  check_failure(run(stagecoach_on(2) + oracle_training("llama") + Words{"--replicas", "2", "--batch-size", "1"}), 2,
                {"--replicas 2", "--batch-size"});
}

TEST_CASE("32 ranks match the oracle as four replicas of eight") {
  check_steps(
      train(stagecoach_on(32) + oracle_training("gpt2-tied") + Words{"--replicas", "4", "--microbatch-size", "1"}),
      "gpt2-tied");
}

TEST_CASE("32 ranks in one pipeline give the bits of one rank") {
  const Scratch model;
  model.write(
      "config.json",
      R"({"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 32, "n_positions": 32, "vocab_size": 256})");
  const SavedRun saved({"--model", model.path(), "--from-scratch"});
  check_same_run(saved.launch({32}), saved.unbroken());
  saved.check_resumes();
}

}  // namespace stagecoach::test
