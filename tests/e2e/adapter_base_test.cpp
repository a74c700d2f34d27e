// An adapter is applied to the base that it was trained on, and tells nobody else where that is.

#include <doctest/doctest.h>

#include "e2e/commands.h"
#include "e2e/model_copy.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

/// The command, in `folder` and with a cache that is empty, so that asking the hub would show.
Words offline_in(const fs::path& folder) {
  return Words{"env", "--chdir", folder, "HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + (folder / "no-cache").string()} +
         stagecoach_on(0);
}

Outcome evaluate_in(const fs::path& folder, const fs::path& model) {
  return run(offline_in(folder) +
             Words{"eval", "--json", "--model", model, "--data", oracle("text.txt"), "--seq-len", "19"});
}

double loss_in(const fs::path& folder, const fs::path& model) {
  const Outcome outcome = evaluate_in(folder, model);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return Json::parse(outcome.out)["loss"];
}

Words lora_on(const std::string& model) {
  return oracle_training("llama") + flags("--lora-rank 2 --lr 1e-2 --model") + Words{model};
}

}  // namespace

TEST_CASE("an adapter refuses a base whose weights or config have changed, but takes one that was only saved again") {
  FolderCopy base("llama/model");
  const Scratch site;
  output_of(offline_in(site.path()) + lora_on(base.path()) + flags("--out run"));
  const double loss = loss_in(site.path(), "run/adapter");
  base.set({{"use_cache", false}, {"_name_or_path", "elsewhere"}});
  base.save();
  CHECK(loss_in(site.path(), "run/adapter") == loss);

  const auto check_all_refuse = [&](const std::string& difference) {
    const Words parts{"is not the model that the adapter", difference};
    check_failure(evaluate_in(site.path(), "run/adapter"), 2, parts);
    check_failure(run(offline_in(site.path()) + lora_on(base.path()) + flags("--lora-init run/adapter")), 2, parts);
    check_failure(run(offline_in(site.path()) + flags("export run/adapter --out merged --model") + Words{base.path()}),
                  2, parts);
  };
  base.tensors["lm_head.weight"].back() += 1;
  base.save();
  check_all_refuse("its weights differ");
  base.set({{"rms_norm_eps", 0.5}});
  check_all_refuse("rms_norm_eps");
  fs::remove(site / "run/adapter/stagecoach.json");
  CHECK(loss_in(site.path(), "run/adapter") != loss);
}

TEST_CASE("an adapter's record does not excuse a key that its base has gained") {
  const FolderCopy base("llama/model");
  const Scratch site;
  output_of(offline_in(site.path()) + lora_on(base.path()) + flags("--out run"));
  base.set({{"logit_scale", 2}});
  check_failure(evaluate_in(site.path(), "run/adapter"), 2, {"logit_scale"});
}

TEST_CASE("an adapter of random weights is not applied to its folder's own") {
  const Scratch site;
  output_of(offline_in(site.path()) + lora_on(oracle("llama/model")) + flags("--from-scratch --out run"));
  check_failure(evaluate_in(site.path(), "run/adapter"), 2, {"its weights differ"});
}

TEST_CASE("an adapter is never applied twice, with or without a record") {
  const Scratch site;
  const Words command = offline_in(site.path());
  output_of(command + lora_on(oracle("llama/model")) + flags("--out run"));
  output_of(command + flags("export run --out export"));
  for (const bool recorded : {true, false}) {
    for (const auto& [model, adapter] :
         {std::pair("run/model", "run/adapter/"), {"run/adapter", "run/adapter"}, {"export", "export/adapter"}}) {
      if (!recorded) fs::remove(site / adapter / "stagecoach.json");
      check_failure(run(command + lora_on(model) + Words{"--lora-init", adapter}), 2, {"applied twice"});
    }
    output_of(command + lora_on(oracle("llama/model")) + flags("--lora-init export/adapter --no-save"));
  }
}

TEST_CASE("a run's adapter finds its base from any folder, also when the two move together") {
  const Scratch site;
  for (const auto& [place, model] : {std::pair("project", "llama/model"), {"elsewhere", "mistral/model"}}) {
    fs::create_directories(site / place / "my");
    fs::copy(oracle(model), site / place / "my/llama");
  }
  output_of(offline_in(site / "project") + lora_on("my/llama") + flags("--out run"));
  const double loss = loss_in(site / "project", "run/adapter");
  CHECK(loss_in(site / "elsewhere", "../project/run/adapter") == loss);
  fs::rename(site / "project", site / "moved");
  CHECK(loss_in(site / "elsewhere", "../moved/run/adapter") == loss);

  // As another program would have saved it.
  const FolderCopy foreign("lora-qwen3/adapter");
  foreign.set({{"base_model_name_or_path", "my/llama"}});
  fs::copy(foreign.path(), site / "moved/foreign");
  check_failure(evaluate_in(site / "elsewhere", "../moved/foreign"), 2,
                {"could be", "moved/my/llama", "elsewhere/my/llama"});
  fs::remove_all(site / "moved/my/llama");
  check_failure(evaluate_in(site.path(), "moved/foreign"), 2, {"is no folder here"});
}

TEST_CASE("what is evidently a path is not sent to the hub") {
  const Scratch site;
  site.write("private/tuned/config.json", "{}");
  for (const std::string name :
       {"private/tund", "privte/tuned", "rnu/model", "models/secret", "My_Models/secret", "exp/checkpoint-500"}) {
    check_failure(evaluate_in(site.path(), name), 2, {"taken for a path", name + "@main"});
    check_failure(run(offline_in(site.path()) + Words{"download", name}), 2, {"taken for a path"});
  }
  for (const char* name : {"acme/tiny", "private/tund@main"}) {
    check_failure(evaluate_in(site.path(), name), 2, {"HF_HUB_OFFLINE"});
  }
}

TEST_CASE("an export names no path and no folder of the user's") {
  const Scratch site;
  const FolderCopy copy("llama/model");
  copy.set({{"_name_or_path", "/home/secret-origin"}});
  copy.scratch().write("tokenizer_config.json", R"({"name_or_path": "/home/secret-origin"})");
  fs::copy(copy.path(), site / "secret-base");
  const Words command = offline_in(site.path());
  output_of(command + lora_on(site / "secret-base") + flags("--out secret-run"));
  fs::copy(site / "secret-run/adapter", site / "from-peft");
  site.write("from-peft/README.md",
             replace_all("---\nbase_model: #\ntags:\n- base_model:adapter:#\n---\nTuned from #.\n", "#",
                         (site / "secret-base").string()));
  for (const char* from : {"secret-run", "secret-run/model", "secret-run/adapter", "from-peft"}) {
    const Scratch out;
    output_of(command + Words{"export", from, "--out", out / "folder"});
    output_of(command + Words{"export", from, "--out", out / "model.gguf"});
    for (const fs::path& path : fs::recursive_directory_iterator(out.path())) {
      INFO(path.string());
      const std::string bytes = fs::is_regular_file(path) ? contents_of(path) : "";
      CHECK((!contains(bytes, "secret") && !contains(bytes, site.path().filename().string())));
    }
  }
}

TEST_CASE("ranks whose copies of the model differ anywhere are found at the start") {
  const Scratch site;
  site.write("config/config.json",
             R"({"model_type": "llama", "vocab_size": 256, "hidden_size": 128, "intermediate_size": 8,
                                       "num_hidden_layers": 1, "num_attention_heads": 2})");
  output_of(offline_in(site.path()) + oracle_training("llama") + flags("--model config --from-scratch --out run"));
  fs::copy(site / "run/model", site / "copy");
  const auto on = [&](const char* model) {
    return Words{"-n", "1"} + stagecoach_on(0) + oracle_training("llama") + Words{"--model", site / model};
  };
  const Words together = mpirun_words() + on("run/model") + Words{":"} + on("copy");
  output_of(together);
  flip_bit(site / "copy/model.safetensors", 1000);
  check_failure(run(together), 2, {"rank 1", "differs from rank 0's", "head"});
}

}  // namespace stagecoach::test
