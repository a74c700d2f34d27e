#include <doctest/doctest.h>
#include <fmt/core.h>

#include "e2e/encoders.h"

namespace stagecoach::test {
namespace {

Words on_text() { return oracle_training("gemma2") + Words{"--teacher", oracle("llama/model")}; }

Words on_examples() {
  return oracle_training("llama", "examples/examples.jsonl") + Words{"--teacher", oracle("gemma4/model")} +
         flags("--seq-len 64 --teacher-top-k 5");
}

Words on_texts(const std::string& student, const std::string& teacher) {
  return Words{"train",
               "--model",
               encoder_fixture(student + "/model"),
               "--teacher",
               encoder_fixture(teacher + "/model"),
               "--data",
               encoder_fixture("records.jsonl")} +
         flags("--columns text=first,text_pair=second --steps 3 --batch-size 7 --lr 1e-3 --lr-schedule constant") +
         flags("--shuffle off --threads 1");
}

}  // namespace

TEST_CASE("distillation has PyTorch's loss and gradients, with the head whole or in slices on several ranks") {
  for (const bool examples : {false, true}) {
    const std::string answers = examples ? "distill-examples" : "distill-text";
    const Words training = examples ? on_examples() : on_text();
    INFO(answers);
    check_steps(train(stagecoach_on(0) + training), answers);
    check_steps(train(stagecoach_on(4) + training + flags("--replicas 2 --piece-tokens 8")), answers);
    check_gradients(first_gradients(stagecoach_on(2) + training + flags("--share-prefixes off")), answers);
    check_gradients(first_gradients(stagecoach_on(4) + training + flags("--head-slices 4 --schedule zb-v")), answers);
  }
}

TEST_CASE("a classifier learns from one with another tokenizer, with PyTorch's loss and gradients") {
  for (const bool several : {false, true}) {
    const std::string answers = several ? "distill-several" : "distill-one";
    const Words training =
        stagecoach_on(2) + on_texts("bert-classify", several ? "roberta-classify" : "modernbert-classify");
    INFO(answers);
    check_steps(train(training), answers);
    Weights found = first_gradients(training);
    Weights expected = read_weights(oracle(answers) + "/gradients.safetensors");
    for (Weights* gradients : {&found, &expected}) drop_key_biases(*gradients);
    check_gradients(found, expected);
  }
}

TEST_CASE("a student without a head takes over the teacher's labels, from unlabelled lines") {
  const Scratch out;
  const Words data{"--data", out.write("texts.txt", "the coach left\nat dawn\nwith the mail\nfor every inn\n")};
  for (const std::string teacher : {"distilbert-classify", "xlm-roberta-classify"}) {
    INFO(teacher);
    const std::string teachers = encoder_fixture(teacher + "/model");
    const Json report =
        train(stagecoach_on(2) + Words{"train", "--model", encoder_fixture("bert-embed/model"), "--teacher", teachers} +
              data + flags("--steps 150 --lr 3e-3 --threads 1 --val-data") + Words{data[1], "--out", out / teacher});
    CHECK(report["validation"].back()["loss"] < 0.1 * report["validation"][0]["loss"].get<double>());
    CHECK(read_json_object(out / teacher / "model/config.json")["id2label"] ==
          read_json_object(teachers + "/config.json")["id2label"]);
    if (teacher.starts_with("xlm")) continue;
    const auto labels_by = [&](const std::string& model) {
      return output_of(stagecoach_on(0) + Words{"generate", "--model", model} + data);
    };
    const std::string theirs = labels_by(teachers);
    const std::string ours = labels_by(out / teacher / "model");
    double same = 0;
    for (size_t line = 0; line < 4; ++line) {
      const auto label_in = [&](const std::string& lines) {
        return parse_json(split(lines, '\n')[line], "a line")["output"];
      };
      same += label_in(ours) == label_in(theirs) ? 0.25 : 0;
    }
    CHECK(report["steps"].back()["val_teacher_agreement"] == same);
  }
}

TEST_CASE("distillation keeps one hash across splits and resumes, whatever became of the teacher's file") {
  for (const Words& start : {on_examples(), on_texts("bert-embed", "roberta-classify")}) {
    const Words training = start + flags("--shuffle on --val-split 3 --steps 6 --batch-size 4 --microbatch-size 1");
    const Json whole = train(stagecoach_on(0) + training);
    for (const char* schedule : {"gpipe", "interleaved", "zb-v"}) {
      CHECK(train(stagecoach_on(2) + training + Words{"--schedule", schedule})["weights_hash"] ==
            whole["weights_hash"]);
    }

    const Scratch out;
    const Words resuming{"--out", out.path(), "--resume"};
    train(stagecoach_on(3) + training + resuming + flags("--steps 1 --checkpoint-activations full"));
    CHECK(!contains(output_of(stagecoach_on(0) + training + resuming + flags("--steps 1")), "Running the teacher"));
    train(stagecoach_on(0) + training + resuming + flags("--steps 3 --threads 3"));

    const fs::path notes = out / "snapshots/training.teacher";
    const std::string kept = read_bytes(notes, kMiB);
    const Words other{"--teacher", start[2].ends_with("embed/model") ? encoder_fixture("distilbert-classify/model")
                                                                     : oracle("qwen3/model")};
    check_failure(run(stagecoach_on(0) + training + resuming + other), 2, {"--teacher"});
    CHECK(read_bytes(notes, kMiB) == kept);

    out.write("snapshots/training.teacher", kept.substr(0, kept.size() / 2) + std::string(100, 'x'));
    CHECK(train(stagecoach_on(2) + Words{"train", "--steps", "6", "--threads", "1"} + resuming)["weights_hash"] ==
          whole["weights_hash"]);
  }
}

TEST_CASE("the teacher's answers are not used for other windows of the same text") {
  const Scratch out;
  const Words training = stagecoach_on(0) + on_text();
  train(training + Words{"--out", out / "long"} + flags("--seq-len 20 --steps 1"));
  train(training + Words{"--out", out / "short"} + flags("--steps 1"));
  fs::copy(out / "long/snapshots/training.teacher", out / "short/snapshots", fs::copy_options::overwrite_existing);
  check_steps(train(training + Words{"--out", out / "short", "--resume"}), "distill-text");
}

TEST_CASE("plan covers a student of either kind") {
  for (Words words : {on_text(), on_examples(), on_texts("bert-embed", "roberta-classify")}) {
    words.front() = "plan";
    CHECK(contains(output_of(stagecoach_on(0) + words), "peak memory"));
  }
}

TEST_CASE("a teacher that fits no rank runs as a pipeline, or in fewer bits") {
  const Scratch folder;
  folder.write("shape/config.json", R"({"model_type": "llama", "vocab_size": 256, "hidden_size": 512,
      "intermediate_size": 1536, "num_hidden_layers": 12, "num_attention_heads": 4})");
  output_of(stagecoach_on(0) +
            Words{"train", "--model", folder / "shape", "--data", oracle("text.txt"), "--out", folder / "run"} +
            flags("--from-scratch --steps 1 --seq-len 8 --batch-size 1 --save-every 0"));
  const Words training = oracle_training("llama") + Words{"--teacher", folder / "run/model", "--no-save"};
  const Words tight = flags("--memory-budget 130MiB");
  check_failure(run(stagecoach_on(0) + training + tight), 2, {"does not fit"});
  const Json split = train(stagecoach_on(3) + training + tight);
  CHECK(split["weights_hash"] == train(stagecoach_on(0) + training)["weights_hash"]);
  const Json small = train(stagecoach_on(0) + training + tight + flags("--base-bits 8"));
  CHECK(std::abs(small["steps"][0]["loss"].get<double>() / split["steps"][0]["loss"].get<double>() - 1) < 0.02);
  for (const Json& report : {split, small}) {
    for (const Json& rank : report["per_rank"]) CHECK(rank["peak_rss_bytes"] <= 130 * kMiB);
  }
}

TEST_CASE("a teacher that cannot teach this student is refused, with what would work") {
  const auto refuses = [](const Words& words, const Words& parts) {
    check_failure(run(stagecoach_on(0) + words), 2, parts);
  };
  const Scratch other;
  fs::copy(encoder_fixture("llama-embed/model"), other / "student", fs::copy_options::recursive);
  refuses(on_text() + Words{"--model", other / "student"}, {"another vocabulary", "stagecoach generate", "--data"});
  fs::copy(oracle("llama/model"), other / "teacher");
  refuses(on_text() + Words{"--teacher", other / "teacher", "--report", other / "teacher/config.json"},
          {"--report", "config.json"});
  refuses(on_text() + flags("--teacher llama-tiny"), {"--teacher llama-tiny has no weights"});
  refuses(on_text() + Words{"--teacher", encoder_fixture("bert-embed/model")}, {"Train it as a classifier"});
  refuses(on_text() + flags("--reward exact"), {"--teacher and --reward"});
  refuses(oracle_training("llama", "dpo/pairs.jsonl") + Words{"--teacher", oracle("qwen3/model"), "--seq-len", "64"},
          {"preferences"});
}

}  // namespace stagecoach::test
