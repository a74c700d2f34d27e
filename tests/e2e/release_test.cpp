// The promises to users, checked against what the releases themselves recorded.

#include "e2e/commands.h"
#include "e2e/saved_run.h"
#include "e2e/weights.h"
#include "support/tensors.h"

namespace stagecoach::test {
namespace {

std::string released(std::string_view name) { return fixture("release-0.1.0") / name; }

std::vector<Words> lines_of_words(std::string_view name) {
  std::vector<Words> lines;
  const std::string text = contents_of(released(name));
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) lines.push_back(flags(line));
  }
  return lines;
}

/// Resumes a copy of the stored run to its fourth step, and returns the report.
Json check_stored_run(const std::string& name, const Words& options, const Words& exporting = {}) {
  INFO(name);
  const Scratch scratch;
  fs::copy(released(name), scratch / "run", fs::copy_options::recursive);
  output_of(stagecoach_on(0) + Words{"export", "--from", scratch / "run", "--out", scratch / "model"} + exporting);
  const Weights exported = read_weights(scratch / "model/model.safetensors");
  const Weights expected = read_weights(released(name + "/exported.safetensors"));
  CHECK(exported.size() == expected.size());
  // Only merging an adapter does arithmetic.
  for (const auto& [tensor, values] : expected) {
    CHECK(relative_error(exported.at(tensor), values) <= (exporting.empty() ? 0 : 1e-6));
  }

  const Words resuming = Words{"train", "--out", scratch / "run"} + options +
                         flags("--batch-size 7 --lr 1e-3 --threads 1 --seed 3 --dropout 0.1 --steps 4 --resume") +
                         Words{"--val-data", oracle("text.txt"), "--checkpoint-activations", "full"};
  // The second launch is from a snapshot of today's format.
  train(stagecoach_on(0) + resuming + flags("--steps 3"));
  Json report = train(stagecoach_on(2) + resuming);
  const std::string continued = contents_of(released(name + "/continued.jsonl"));
  REQUIRE(report["steps"].size() == 4);
  for (size_t index = 0; index < 4; ++index) {
    Json step = Json::parse(split(continued, '\n')[index]);
    step["computed_tokens"] = step["tokens"];
    if (index < 2) CHECK(report["steps"][index] == step);
    CHECK(std::abs(report["steps"][index]["loss"].get<double>() - step["loss"].get<double>()) < 1e-4);
  }
  return report;
}

}  // namespace

TEST_CASE("the release's runs export and resume") {
  const Words text{"--data", oracle("text.txt"), "--seq-len", "19"};
  const Words base{"--model", oracle("llama-bf16/model")};
  check_stored_run("full", text + Words{"--model", oracle("qwen3/model")});
  check_stored_run("lora", text + base + flags("--lora-rank 3"), base);
  check_stored_run("examples",
                   {"--model", oracle("llama/model"), "--data", oracle("examples/examples.jsonl"), "--seq-len", "64"});
}

TEST_CASE("a run that the release began on a folder that is now read otherwise goes on as it began") {
  const Scratch model;
  for (const std::string& part :
       {oracle("qwen3/model/model.safetensors"), oracle("lora-qwen3/adapter"), released("odd-folder")}) {
    fs::copy(part, model.path());
  }
  check_stored_run("odd-run", {"--model", model.path(), "--data", oracle("text.txt"), "--seq-len", "19"});
}

TEST_CASE("a run that the release began on data that is now read otherwise goes on with the same tokens") {
  const Scratch model;
  fs::copy(released("bos-model"), model.path());
  fs::copy(fixture("tokenizers/split"), model.path());
  check_stored_run("json-as-text",
                   {"--model", model.path(), "--data", released("bos-model/config.json"), "--seq-len", "19"});
  check_stored_run("guessed-template",
                   {"--model", model.path(), "--data", released("chats.jsonl"), "--seq-len", "128"});
}

TEST_CASE("the release's run on chats resumes, and its report keeps every field") {
  const Json report =
      check_stored_run("chats", Words{"--model", released("chat-model"), "--data", released("chats.jsonl")} +
                                    flags("--chat-template chatml --seq-len 128"));
  const std::vector<Words> fields = lines_of_words("report-fields.txt");
  REQUIRE(!fields.empty());
  for (const Words& field : fields) {
    INFO(field[0]);
    const Json::json_pointer pointer(field[0]);
    REQUIRE(report.contains(pointer));
    CHECK(report.at(pointer).type_name() == field[1]);
  }
}

TEST_CASE("runs of snapshot format 2 export, and go on reading their files as they began") {
  const fs::path stored = fixture("snapshot-v2");
  const Scratch scratch;
  const std::string commit(40, '0');
  scratch.write("models--oracle--llama-bf16/refs/main", commit);
  fs::create_directory(scratch / "models--oracle--llama-bf16/snapshots");
  fs::copy(oracle("llama-bf16/model"), scratch / "models--oracle--llama-bf16/snapshots" / commit);
  fs::resize_file(scratch.write("long.bin", ""), 40 * kMiB);
  const Words place{"env", "--chdir", stored, "HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + scratch.path().string()};

  const std::string runs = contents_of(stored / "runs.txt");
  for (const std::string_view line : split(trim(runs), '\n')) {
    INFO(line);
    Words options = flags(line);
    const std::string name = options.front();
    options.front() = "train";
    std::ranges::replace(options, std::string("LONG"), (scratch / "long.bin").string());
    const fs::path out = scratch / name;
    fs::copy(stored / name, out, fs::copy_options::recursive);
    output_of(place + stagecoach_on(0) + Words{"export", out, "--out", scratch / (name + "-export")});
    const Weights exported = read_weights(scratch / (name + "-export") / "model.safetensors");
    for (const auto& [tensor, values] : read_weights(out / "model/model.safetensors")) {
      CHECK(relative_error(exported.at(tensor), values) <= (name == "lora" ? 1e-6 : 0));
    }
    if (name == "lora") {
      output_of(place + stagecoach_on(0) + Words{"generate", "--model", out / "adapter", "--prompt", "a"});
    }

    scratch.write(name + "/model/adapter_model.safetensors", "mine");
    const Words resuming =
        place + stagecoach_on(2) + options + flags("--batch-size 4 --lr 1e-2 --threads 1 --resume --out") + Words{out};
    // The second launch is from a snapshot of today's format.
    train(resuming + flags("--steps 3"));
    const Json steps = train(resuming + flags("--steps 4"))["steps"];
    const std::string continued = contents_of(stored / (name + ".continued.jsonl"));
    REQUIRE(steps.size() == 4);
    for (size_t index = 0; index < 4; ++index) {
      const Json step = Json::parse(split(continued, '\n')[index]);
      CHECK(steps[index]["tokens"] == step["tokens"]);
      CHECK(std::abs(steps[index]["loss"].get<double>() - step["loss"].get<double>()) < 1e-4);
    }
    CHECK(contains(contents_of(out / "model/README.md"), " of 4 |"));
    CHECK(!fs::exists(out / "model/model.safetensors.kept"));
    CHECK(contents_of(out / "model/adapter_model.safetensors") == "mine");
  }
}

}  // namespace stagecoach::test
