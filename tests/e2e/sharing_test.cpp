#include <doctest/doctest.h>

#include <random>

#include "e2e/commands.h"
#include "schedules/generators.h"

namespace stagecoach::test {
namespace {

std::string random_letters(std::mt19937_64& random, size_t count) {
  std::string text;
  while (text.size() < count) text += static_cast<char>('a' + random() % 3);
  return text;
}

/// Each prompt starts as an earlier one does. Some are equal, and some are the start of another.
std::string branching_records(std::uint64_t seed, size_t longest, bool pairs) {
  std::mt19937_64 random(seed);
  Words prompts{random_letters(random, longest)};
  std::string lines;
  while (prompts.size() < 24) {
    std::string prompt = prompts[random() % prompts.size()];
    if (random() % 4 > 0) prompt.resize(prompt.size() - random() % (prompt.size() / 2));
    if (random() % 4 > 0) prompt += random_letters(random, random() % (longest + 1 - prompt.size()));
    const std::string answer = random_letters(random, 1 + random() % 3);
    const Json record = pairs ? Json{{"prompt", prompt}, {"chosen", answer}, {"rejected", answer.substr(1) + "z"}}
                              : Json{{"prompt", prompt}, {"completion", answer}};
    lines += record.dump() + "\n";
    prompts.push_back(prompt + (prompt.size() + answer.size() <= longest ? answer : ""));
  }
  return lines;
}

/// Over an epoch's end, with a validation.
Words tree_training(const Scratch& scratch, std::string_view model, std::uint64_t seed, size_t longest,
                    bool pairs = false) {
  const std::string data = scratch.write("data.jsonl", branching_records(seed, longest, pairs));
  return Words{"train", "--model", oracle(model) + "/model", "--data", data, "--val-data", data} +
         flags(
             "--no-chat --precision f32 --batch-size 10 --microbatch-size 2 --steps 4 --lr 1e-3 --lr-schedule constant "
             "--threads 1");
}

void check_same_steps(const Json& found, const Json& expected) {
  REQUIRE(found["steps"].size() == expected["steps"].size());
  for (size_t step = 0; step < found["steps"].size(); ++step) {
    const Json& own = found["steps"][step];
    const Json& other = expected["steps"][step];
    CHECK(own["tokens"] == other["tokens"]);
    for (const char* key : {"loss", "grad_norm", "val_loss", "val_accuracy", "reward_margin"}) {
      CAPTURE(key);
      CHECK(own.value(key, 0.0) == doctest::Approx(other.value(key, 0.0)).epsilon(1e-4));
    }
  }
}

void check_sharing(const Scratch& scratch, const Words& training, std::uint64_t seed) {
  const Json shared = train(stagecoach_on(0) + training);
  const Json plain = train(stagecoach_on(0) + training + flags("--share-prefixes off"));
  check_same_steps(shared, plain);
  CHECK(plain["computed_tokens"] == plain["tokens"]);
  CHECK(shared["computed_tokens"].get<double>() < 0.75 * shared["tokens"].get<double>());

  std::mt19937_64 random(seed);
  const Words names = schedule_names();
  const auto any_split = [&](size_t turn) {
    return stagecoach_on(2 + random() % 2, random() % 2 == 0 ? over_tcp() : Words{}) + training +
           Words{"--schedule",
                 names[(2 * seed + turn) % names.size()],
                 "--threads",
                 std::to_string(1 + random() % 2),
                 "--checkpoint-activations",
                 random() % 2 == 0 ? "full" : "off"};
  };
  CHECK(train(any_split(0))["weights_hash"] == shared["weights_hash"]);
  const Words out{"--out", (scratch / "run").string()};
  train(any_split(1) + out + flags("--steps 1"));
  CHECK(train(any_split(2) + out + flags("--resume"))["weights_hash"] == shared["weights_hash"]);
}

/// Each example is `start`, then `own` letters of its own, then the completion.
std::string examples_after(const std::string& start, size_t own, size_t count, const std::string& completion = "x") {
  std::mt19937_64 random(count);
  std::string lines;
  for (size_t index = 0; index < count; ++index) {
    lines += Json{{"prompt", start + random_letters(random, own)}, {"completion", completion}}.dump() + "\n";
  }
  return lines;
}

void check_planned(const Json& report) {
  const size_t peak = report["per_rank"][0]["peak_rss_bytes"];
  const size_t planned = report["per_rank"][0]["planned_rss_bytes"];
  CHECK(peak <= planned);
  CHECK(planned < peak + 24 * kMiB);
}

}  // namespace

TEST_CASE("sharing changes only rounding, and the split and a resume change no bit") {
  struct Case {
    const char* model;
    const char* options;
    bool pairs;
  };
  std::uint64_t seed = 0;
  for (const Case& one : {Case{"llama", "--seed 1", false},
                          {"qwen3.5", "--lora-rank 2", false},
                          {"olmoe", "--router-loss 0.5", false},
                          {"llama", "--lora-rank 2", true}}) {
    INFO(one.model, " ", one.options);
    const Scratch scratch;
    ++seed;
    check_sharing(scratch, tree_training(scratch, one.model, seed, 56, one.pairs) + flags(one.options), seed);
  }
}

TEST_CASE("each replica shares its own prefixes") {
  const Scratch scratch;
  const Words training = tree_training(scratch, "llama", 5, 56);
  const Json two = train(stagecoach_on(2) + training + flags("--replicas 2"));
  check_same_steps(two, train(stagecoach_on(0) + training));
  CHECK(two["computed_tokens"] < two["tokens"]);
  CHECK(train(stagecoach_on(4) + training + flags("--replicas 2"))["weights_hash"] == two["weights_hash"]);
}

TEST_CASE("a schedule file shares prefixes as it is") {
  const Scratch scratch;
  const Words training = tree_training(scratch, "llama", 6, 56) + flags("--batch-size 8");
  const std::string file =
      scratch.write("mine.csv", "0F0,0F1,0F2,0B0,0F3,0B1,0B2,0B3\n1F0,1I0,1F1,1I1,1W0,1W1,1F2,1B2,1F3,1B3\n");
  CHECK(train(stagecoach_on(2) + training + Words{"--schedule", file})["weights_hash"] ==
        train(stagecoach_on(0) + training)["weights_hash"]);
}

TEST_CASE("a validation set without the training data's prefix is planned for, and changes no weight") {
  const Scratch scratch;
  const Words training =
      stagecoach_on(0) +
      Words{"train", "--data", scratch.write("data.jsonl", examples_after(std::string(900, 's'), 20, 64))} +
      flags("--model llama-tiny --seq-len 1024 --no-chat --precision f32 --batch-size 32 --steps 2 --threads 1");
  const Words held_out{"--val-data", scratch.write("other.jsonl", examples_after("", 920, 16))};
  const Json report = train(training + held_out);
  check_planned(report);
  CHECK(report["weights_hash"] == train(training)["weights_hash"]);
  check_planned(train(training + held_out + flags("--microbatch-size 16 --dynamic-batching global")));
}

TEST_CASE("the plan counts a shared target once for each example") {
  const Scratch scratch;
  const std::string data = scratch.write("data.jsonl", examples_after("q", 0, 2048, std::string(1000, 'a')));
  const Json report = train(
      stagecoach_on(0) + Words{"train", "--data", data} +
      flags(
          "--model llama-tiny --seq-len 1024 --no-chat --batch-size 2048 --microbatch-size 512 --steps 2 --threads 1"));
  CHECK(report["per_rank"][0]["peak_rss_bytes"] <= report["per_rank"][0]["planned_rss_bytes"]);
}

TEST_CASE("with dropout nothing is shared, and the run says so") {
  const Scratch scratch;
  const Words training = stagecoach_on(0) + tree_training(scratch, "llama", 7, 56) + flags("--dropout 0.1");
  const Json report = train(training);
  CHECK(report["computed_tokens"] == report["tokens"]);
  CHECK(report["weights_hash"] == train(training + flags("--share-prefixes off"))["weights_hash"]);
  CHECK(contains(output_of(training + flags("--no-save")), "not shared, since --dropout"));
}

}  // namespace stagecoach::test
