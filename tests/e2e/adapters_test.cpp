// Each kind of adapter that `peft` writes gives `peft`'s loss: merged, exported, and trained further.

#include "e2e/commands.h"
#include "e2e/model_copy.h"
#include "e2e/saved_run.h"
#include "formats/safetensors.h"

namespace stagecoach::test {
namespace {

Words evaluation_of(const fs::path& model) {
  return Words{"eval", "--model", model, "--data", oracle("text.txt")} + flags("--seq-len 19 --threads 1");
}

double loss_of(const fs::path& model, size_t ranks = 0) {
  return json_of(stagecoach_on(ranks) + evaluation_of(model))["loss"];
}

struct AdapterCase {
  std::string name;
  std::string base;
  double loss;

  std::string adapter() const { return oracle(name) + "/adapter"; }
  bool has(const char* file) const { return fs::exists(fs::path(oracle(name)) / file); }
  Words continued() const { return oracle_training(base) + Words{"--lora-init", adapter()}; }
};

/// A snapshot holds the experts' lora_B as [experts, rank, side], and `peft` as [side, rank, experts].
Weights in_peft_order(Weights tensors, const AdapterCase& kind) {
  constexpr size_t kRank = 3;
  const SafetensorsFile file(kind.adapter() + "/adapter_model.safetensors");
  for (auto& [name, values] : tensors) {
    if (!contains(name, ".experts.") || !name.ends_with("lora_B.weight")) continue;
    const size_t side = file.tensors().at(name).shape.front();
    const size_t experts = values.size() / side / kRank;
    const std::vector<float> held = values;
    for (size_t at = 0; at < held.size(); ++at) {
      values[(at % side * kRank + at / side % kRank) * experts + at / side / kRank] = held[at];
    }
  }
  return tensors;
}

std::vector<AdapterCase> adapter_cases() {
  std::vector<AdapterCase> cases;
  for (const fs::path& folder : fs::directory_iterator(oracle(""))) {
    if (!folder.filename().string().starts_with("peft-")) continue;
    const Json answers = read_json_object(folder / "answers.json");
    cases.push_back({folder.filename(), answers["base"], answers["loss"]});
  }
  std::ranges::sort(cases, {}, &AdapterCase::name);
  REQUIRE(cases.size() > 20);
  return cases;
}

}  // namespace

TEST_CASE("every kind of adapter has peft's loss, and so has its merged export") {
  size_t turn = 0;
  for (const AdapterCase& kind : adapter_cases()) {
    INFO(kind.name);
    const Scratch out;
    CHECK(std::abs(loss_of(kind.adapter(), turn++ % 2 * 2) - kind.loss) < 1e-5);
    output_of(stagecoach_on(0) + Words{"export", kind.adapter(), "--out", out / "merged"});
    CHECK(!fs::exists(out / "merged/adapter_config.json"));
    CHECK(std::abs(loss_of(out / "merged") - kind.loss) < 1e-5);
  }
}

TEST_CASE("--lora-init trains an adapter as peft does, with one hash across splits, or says what to do instead") {
  for (const AdapterCase& kind : adapter_cases()) {
    INFO(kind.name);
    if (!kind.has("steps.json")) {
      check_failure(run(stagecoach_on(0) + kind.continued()), 2, {"--lora-init", "--model", "--lora-rank"});
      continue;
    }
    const Scratch out;
    const Words training = kind.continued() + flags("--microbatch-size 2");
    const Json report = train(stagecoach_on(0) + training + Words{"--out", out.path()});
    check_steps(report, kind.name);
    if (kind.has("gradients.safetensors")) {
      check_gradients(in_peft_order(first_gradients(stagecoach_on(0) + training), kind), kind.name);
    }
    const double trained = read_json_object(oracle(kind.name) + "/trained.json")["loss"];
    CHECK(std::abs(loss_of(out / "adapter") - trained) < 1e-5);
    CHECK(std::abs(loss_of(out / "model") - trained) < 1e-5);
    const Json split = train(stagecoach_on(2) + training + flags("--schedule zb-v --checkpoint-activations full"));
    CHECK(split["weights_hash"] == report["weights_hash"]);
  }
}

TEST_CASE("a run that continues an adapter resumes and exports without it") {
  for (const auto& [name, base] : {std::pair("peft-dora", "qwen3"),
                                   {"peft-patterns", "qwen3"},
                                   {"peft-tables-tied", "qwen2"},
                                   {"peft-experts", "olmoe"},
                                   {"peft-resized", "qwen3"}}) {
    const std::string kind = name;
    INFO(kind);
    const SavedRun saved({"--model", oracle(base) + "/model", "--lora-init", oracle(name) + "/adapter"});
    saved.launch({2});
    saved.check_resumes();
    const Scratch out;
    output_of(stagecoach_on(0) + Words{"export", saved.out(), "--out", out / "model"});
    CHECK(loss_of(out / "model") == loss_of(saved.out() / "model"));
    const char* tensors = "adapter/adapter_model.safetensors";
    CHECK(contents_of(out / "model" / tensors) == contents_of(saved.out() / tensors));
    CHECK(std::abs(loss_of(saved.out() / "adapter") - loss_of(out / "model")) < 1e-5);
  }
}

TEST_CASE("--lora-targets adapts the embedding and the head, also of a tied model") {
  for (const char* base : {"qwen3", "qwen2"}) {
    const Scratch out;
    const Words training = oracle_training(base) + flags("--lora-rank 2 --lr 1e-2 --lora-targets embed_tokens lm_head");
    const Json report = train(stagecoach_on(2) + training + Words{"--out", out.path()});
    CHECK(report["steps"][0]["loss"] == train(stagecoach_on(0) + oracle_training(base))["steps"][0]["loss"]);
    CHECK(read_weights(out / "adapter/adapter_model.safetensors").size() == 4);
    CHECK(loss_of(out / "model") < loss_of(oracle(base) + "/model") - 0.01);
    CHECK(std::abs(loss_of(out / "adapter") - loss_of(out / "model")) < 1e-5);
  }
}

TEST_CASE("an adapter on the hub is named as a model is") {
  const Scratch cache;
  const auto add = [&](const std::string& name, const fs::path& from) {
    const std::string commit(40, 'a');
    fs::create_directories(cache / name / "snapshots");
    fs::copy(from, cache / name / "snapshots" / commit);
    cache.write(name + "/refs/main", commit);
  };
  const FolderCopy adapter("peft-dora/adapter");
  adapter.set({{"base_model_name_or_path", "acme/base"}});
  add("models--acme--base", oracle("qwen3/model"));
  add("models--acme--tuned", adapter.path());
  const Words offline = Words{"env", "HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + cache.path().string()} + stagecoach_on(0);
  const double loss = loss_of(oracle("peft-dora/adapter"));
  CHECK(json_of(offline + evaluation_of("acme/tuned"))["loss"] == loss);
  output_of(offline + Words{"export", "acme/tuned", "--out", cache / "merged"});
  CHECK(loss_of(cache / "merged") == loss);
  check_steps(train(offline + oracle_training("qwen3") + flags("--model acme/base --lora-init acme/tuned")),
              "peft-dora");
}

TEST_CASE("experts that are stored fused are the same model") {
  const Words training = stagecoach_on(2) + oracle_training("olmoe");
  CHECK(train(training + Words{"--model", oracle("olmoe-fused/model")})["weights_hash"] ==
        train(training)["weights_hash"]);
}

}  // namespace stagecoach::test
