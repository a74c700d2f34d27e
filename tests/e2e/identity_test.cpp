#include <doctest/doctest.h>

#include <random>

#include "e2e/commands.h"
#include "schedules/generators.h"

namespace stagecoach::test {
namespace {

using namespace std::string_literals;

/// Random weights, shuffling and dropout, and a last microbatch that is short.
Words noisy_training(std::string_view model, std::string_view data = "text.txt") {
  return oracle_training(model, data) +
         flags("--from-scratch --shuffle on --dropout 0.2 --seed 5 --batch-size 11 --microbatch-size 2");
}

std::string hash_of(const Words& words) { return train(words)["weights_hash"]; }

/// The 4 blocks dealt out to `stages`, at most 6, with at least one on each but the first and the last.
std::string random_partition(std::mt19937_64& random, size_t stages) {
  std::vector<size_t> blocks(stages, 1);
  blocks.front() = blocks.back() = 0;
  for (size_t dealt = stages - 2; dealt < 4; ++dealt) ++blocks[random() % stages];
  Words numbers;
  for (const size_t count : blocks) numbers.push_back(std::to_string(count));
  return join(numbers, ",");
}

/// Under each schedule, with the ranks, the partition, the checkpoints and the transport drawn from `seed`.
void check_every_schedule(const Words& training, std::uint64_t seed) {
  const std::string expected = hash_of(stagecoach_on(0) + training + flags("--schedule gpipe"));
  std::mt19937_64 random(seed);
  for (const std::string& schedule : schedule_names()) {
    const size_t ranks = 2 + random() % 4;
    const size_t stages = ranks * stages_per_rank(schedule, 2);
    const std::string partition = stages <= 6 && random() % 3 > 0 ? random_partition(random, stages) : "auto";
    const std::string checkpoints = std::array{"off", "full", "auto"}[random() % 3];
    const Words words =
        stagecoach_on(ranks, random() % 2 == 0 ? over_tcp() : Words{}) + training +
        Words{"--schedule", schedule, "--partition", partition, "--checkpoint-activations", checkpoints};
    INFO(join(words, " "));
    const Json report = train(words);
    CHECK(report["schedule"] == schedule);
    CHECK(report["weights_hash"] == expected);
    CHECK((report["checkpointing"]["recomputations"] > 0) == (checkpoints == "full"));
  }
}

}  // namespace

TEST_CASE("the split never changes a bit: GPT-2") { check_every_schedule(noisy_training("gpt2-tied"), 1); }

TEST_CASE("the split never changes a bit: Llama") { check_every_schedule(noisy_training("llama-bias"), 2); }

TEST_CASE("the split never changes a bit: Qwen3") { check_every_schedule(noisy_training("qwen3"), 3); }

TEST_CASE("the split never changes a bit: LoRA on BF16 weights") {
  check_every_schedule(oracle_training("llama-bf16") + flags("--lora-rank 2 --shuffle on --dropout 0.2"), 4);
}

TEST_CASE("the split never changes a bit: examples, over an epoch's end") {
  check_every_schedule(noisy_training("llama", "examples/examples.jsonl") + flags("--seq-len 64"), 5);
}

TEST_CASE("the split never changes a bit: bf16") {
  check_every_schedule(noisy_training("qwen3") + flags("--precision bf16"), 6);
  check_every_schedule(oracle_training("gpt2-tied") + flags("--lora-rank 2 --dropout 0.2 --precision bf16"), 7);
}

TEST_CASE("the threads never change a bit, at a size that they share") {
  for (const char* variant : {"--precision f32", "--precision bf16", "--precision f32 --lora-rank 4",
                              "--precision bf16 --lora-rank 4 --lora-targets c_fc"}) {
    const Words training =
        noisy_training("gpt2-tied") + flags("--model gpt-tiny --seq-len 97 --batch-size 3 --steps 2") + flags(variant);
    INFO(std::string(variant));
    const std::string expected = hash_of(stagecoach_on(0) + training);
    CHECK(hash_of(stagecoach_on(2) + training + flags("--threads 2 --schedule zb-v --checkpoint-activations full")) ==
          expected);
    for (const char* threads : {"7", "192"}) {
      CHECK(hash_of(stagecoach_on(0) + training + Words{"--threads", threads}) == expected);
    }
  }
  const Words with_head_norms = stagecoach_on(0) + noisy_training("qwen3");
  CHECK(hash_of(with_head_norms + flags("--threads 7")) == hash_of(with_head_norms));
}

TEST_CASE("the hash tells runs apart") {
  const Words training = stagecoach_on(0) + noisy_training("gpt2-tied");
  const std::string usual = hash_of(training);
  CHECK(hash_of(stagecoach_on(1) + noisy_training("gpt2-tied")) == usual);
  for (const char* change : {"--seed 6", "--dropout 0", "--shuffle off", "--steps 2", "--weight-decay 0"}) {
    INFO(std::string(change));
    CHECK(hash_of(training + flags(change)) != usual);
  }
}

TEST_CASE("the same tokens train to the same bits from every format") {
  const Scratch scratch;
  const std::string text = read_bytes(oracle("text.txt"), kMiB);
  std::vector<std::uint64_t> ids;
  for (const char byte : text) ids.push_back(static_cast<unsigned char>(byte));
  const auto llmc = [&](std::uint64_t magic, std::uint64_t version, size_t width) {
    std::vector<std::uint64_t> header{magic, version, ids.size()};
    header.resize(256);
    return packed(header, 4) + packed(ids, width);
  };
  const auto megatron = [&](const std::string& stem, std::uint64_t type, size_t width) {
    scratch.write(stem + ".idx", "MMIDIDX\0\0"s + packed({1}, 8) + packed({type}, 1) + packed({2, 2}, 8) +
                                     packed({100, ids.size() - 100}, 4) + packed({0, 100 * width}, 8) +
                                     packed({0, 2}, 8));
    return scratch.write(stem + ".bin", packed(ids, width));
  };
  const std::string model = oracle("gpt2-tied/model");
  output_of(stagecoach_on(0) +
            Words{"tokenize", "--model", model, "--data", oracle("text.txt"), "--out", scratch / "ours.bin"});

  const Words training = Words{"train", "--model", model} + flags("--epochs 1 --seq-len 19 --threads 1 --data");
  const std::string expected = hash_of(stagecoach_on(2) + training + Words{oracle("text.txt")});
  const std::string bare = packed(ids, 2);
  for (const Words& data :
       std::vector<Words>{{scratch / "ours.bin"},
                          {scratch.write("v1.bin", llmc(20240520, 1, 2))},
                          {scratch.write("v7.bin", llmc(20240801, 7, 4))},
                          {megatron("narrow", 8, 2)},
                          {megatron("wide", 4, 4)},
                          {scratch.write("café notes/BARE.BIN", bare)},
                          {scratch.write("bare32.bin", packed(ids, 4)), "--token-dtype", "uint32"},
                          {scratch.write("1.bin", bare.substr(0, 1002)), scratch.write("2.bin", bare.substr(1002))},
                          {scratch.write("marked.txt", "\xef\xbb\xbf" + text)},
                          {scratch.write("saved.JSONL", "\xef\xbb\xbf\r\n" + dump_json({{"text", text}}) + "\r\n")}}) {
    INFO(data[0]);
    CHECK(hash_of(stagecoach_on(0) + training + data) == expected);
  }
}

}  // namespace stagecoach::test
