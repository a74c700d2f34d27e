#include <doctest/doctest.h>

#include "base/strings.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"
#include "e2e/weights.h"
#include "schedules/generators.h"
#include "support/families.h"

namespace stagecoach::test {
namespace {

/// The oracle's microbatches then have five pieces, or three.
Words cut_up() { return flags("--microbatch-size 2 --piece-tokens 8 --head-slices 4"); }

/// Whether a slice of the head after the first starts or ends a rank's run of layers.
bool splits_head(const Json& report) {
  return std::ranges::any_of(report["per_rank"],
                             [](const Json& rank) { return contains(rank["holds"].get<std::string>(), "head "); });
}

/// A model of one narrow block, so that nearly all its work and memory are the head's.
std::string write_wide_model(const Scratch& scratch, size_t vocabulary, bool tied) {
  scratch.write("wide/config.json", fmt::format(R"({{"model_type": "llama", "vocab_size": {}, "hidden_size": 64,
    "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 64,
    "tie_word_embeddings": {}}})",
                                                vocabulary, tied));
  return scratch / "wide";
}

/// Ids from all over the vocabulary.
Words wide_training(const Scratch& scratch, size_t vocabulary, bool tied) {
  std::vector<std::uint32_t> ids(4000);
  for (size_t index = 0; index < ids.size(); ++index) {
    ids[index] = static_cast<std::uint32_t>(index * 7919 % vocabulary);
  }
  const std::string data =
      scratch.write("ids.bin", {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(ids[0])});
  return Words{"train", "--model", write_wide_model(scratch, vocabulary, tied), "--data", data} +
         flags("--from-scratch --token-dtype uint32 --seq-len 32 --batch-size 8 --steps 4 --threads 1");
}

}  // namespace

TEST_CASE("in pieces and with a head in slices, every decoder agrees with PyTorch, and has one hash under any split") {
  const std::vector<std::string> schedules = schedule_names();
  std::vector<std::string> models(kOracleModels.begin(), kOracleModels.end());
  models.insert(models.end(), kOracleFamilies.begin(), kOracleFamilies.end());
  size_t split_heads = 0;
  for (size_t turn = 0; turn < models.size(); ++turn) {
    const std::string& schedule = schedules[turn % schedules.size()];
    INFO(models[turn], " under ", schedule);
    const Words training = oracle_training(models[turn]) + cut_up();
    const Json report =
        train(stagecoach_on(stages_per_rank(schedule, 2) == 1 ? 7 : 4) + training +
              Words{"--schedule", schedule, "--checkpoint-activations", turn % 2 == 0 ? "full" : "off"});
    check_steps(report, models[turn]);
    CHECK(report["settings"]["--piece-tokens"] == "8");
    check_same_run(train(stagecoach_on(0) + training + flags("--threads 3")), report);
    split_heads += splits_head(report) ? 1 : 0;
  }
  CHECK(2 * split_heads > models.size());
}

TEST_CASE("the gradients are PyTorch's too, with a tied table or without") {
  for (const char* model : {"gpt2-tied", "llama", "gemma2"}) {
    INFO(model);
    check_gradients(first_gradients(stagecoach_on(4) + oracle_training(model) + cut_up() + flags("--schedule zb-v")),
                    model);
  }
}

TEST_CASE("a head that ranks share keeps its hash with replicas, in every precision, and across resumes") {
  size_t turn = 0;
  for (const char* options : {"--precision f32", "--precision bf16 --replicas 2 --optimizer adamw-8bit",
                              "--precision int8", "--lora-rank 2 --precision bf16"}) {
    INFO(options);
    const Scratch scratch;
    const Words training =
        wide_training(scratch, 9001, turn++ != 2) + flags("--piece-tokens 20 --val-split 8") + flags(options);
    const size_t replicas = contains(options, "replicas") ? 2 : 1;
    const Json whole = train(stagecoach_on(replicas) + training + Words{"--out", scratch / "whole"});
    CHECK(whole["settings"]["--head-slices"] == "3");
    const Words parts = training + Words{"--out", scratch / "parts", "--resume"};
    CHECK(splits_head(train(stagecoach_on(2 * replicas) + parts + flags("--steps 1"))));
    train(stagecoach_on(replicas) + parts + flags("--steps 2"));
    const Json resumed = train(stagecoach_on(3 * replicas) + parts + flags("--checkpoint-activations full"));
    CHECK(splits_head(resumed));
    CHECK(resumed["weights_hash"] == whole["weights_hash"]);
    CHECK(resumed["validation"].back()["loss"] == whole["validation"].back()["loss"]);

    // An export has the head in one slice, and under LoRA compares the base's hash with that of the slices.
    output_of(stagecoach_on(0) + Words{"export", scratch / "parts", "--out", scratch / "exported"});
    const std::string expected = contents_of(scratch / "whole/model/model.safetensors");
    CHECK((contents_of(scratch / "parts/model/model.safetensors") == expected));
    CHECK((contents_of(scratch / "exported/model.safetensors") == expected));
  }
}

TEST_CASE("the slices change neither the starting weights nor their hash, and a resume may change their number") {
  const Scratch scratch;
  const Words training = wide_training(scratch, 9001, true) + flags("--optimizer adamw-8bit");
  const Words still = training + flags("--lr 0 --steps 1");
  CHECK(train(stagecoach_on(3) + still)["weights_hash"] ==
        train(stagecoach_on(0) + still + flags("--head-slices 1"))["weights_hash"]);

  const Words parts = training + Words{"--out", scratch / "run", "--resume"};
  train(stagecoach_on(2) + parts + flags("--steps 2 --head-slices 7"));
  const double loss = train(stagecoach_on(2) + parts + flags("--head-slices 2"))["steps"].back()["loss"];
  CHECK(loss ==
        doctest::Approx(train(stagecoach_on(0) + training)["steps"].back()["loss"].get<double>()).epsilon(1e-5));
}

TEST_CASE("a tied head that exceeds a rank's budget trains on several, within it") {
  const Scratch scratch;
  // Its table, gradient and moments take 195 MiB.
  const Words training =
      stagecoach_on(3) + wide_training(scratch, 200'000, true) + flags("--steps 1 --memory-budget 150MiB --no-save");
  check_failure(run(training + flags("--head-slices 1")), 2, {"--memory-budget"});
  for (const Json& rank : train(training)["per_rank"]) CHECK(rank["peak_rss_bytes"] <= 150 * kMiB);
}

TEST_CASE("pieces are the default only for long sequences, and a run that cannot have them says why") {
  const auto plan = [](const char* options) {
    return output_of(stagecoach_on(0) + Words{"plan", "--model", oracle("qwen3") + "/model", "--core-gflops", "100"} +
                     flags(options));
  };
  CHECK(contains(plan("--seq-len 19 --microbatch-size 1 --piece-tokens 4"), "up to 5 in a microbatch"));
  CHECK_FALSE(contains(plan("--seq-len 19"), "Pieces"));
  const Outcome outcome =
      run(stagecoach_on(0) + oracle_training("llama") + cut_up() + flags("--dropout 0.1 --no-save"));
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "--piece-tokens does nothing here, since --dropout"));
}

TEST_CASE("a long run is planned by timings, and takes the steps of one that is not") {
  const Scratch scratch;
  const Words training = stagecoach_on(2) + wide_training(scratch, 9001, true) + flags("--no-save");
  const Json brief = train(training);
  CHECK(brief["planned_step_seconds"].is_null());
  const Outcome outcome =
      run(training + flags("--steps 100000 --time-limit 1s") + Words{"--report", scratch / "long.json"});
  CHECK(contains(outcome.out, "Timed "));
  const Json timed = read_json_object(scratch / "long.json");
  CHECK(timed["planned_step_seconds"] > 0);
  CHECK(timed["steps"][0]["grad_norm"] == brief["steps"][0]["grad_norm"]);
}

}  // namespace stagecoach::test
