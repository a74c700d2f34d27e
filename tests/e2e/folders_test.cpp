// Every tensor and key of a model's folder is used, known to be harmless, or refused by name.

#include <random>

#include "e2e/commands.h"
#include "e2e/model_copy.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

Outcome evaluate(const fs::path& model, const Words& options = {}) {
  return run(stagecoach_on(0) + Words{"eval", "--model", model, "--data", oracle("text.txt")} +
             flags("--seq-len 19 --threads 1 --json") + options);
}

/// Of a model that must draw no warning.
double quiet_loss(const fs::path& model) {
  const Outcome outcome = evaluate(model);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(!contains(outcome.err, "warning"));
  return Json::parse(outcome.out)["loss"];
}

double first_loss(const Json& steps) { return steps[0]["loss"]; }

/// The first step's loss is that of the model as it was read.
void check_reads_as(const fs::path& model, std::string_view answers_case) {
  const Json report = train(stagecoach_on(2) + oracle_training("llama") + Words{"--model", model, "--steps", "1"});
  CHECK(std::abs(first_loss(report["steps"]) -
                 first_loss(Json::parse(contents_of(oracle(answers_case) + "/steps.json")))) < 1e-4);
}

}  // namespace

TEST_CASE("the oracle's folders draw no warning") {
  for (const char* name :
       {"gpt2-tied", "gpt2-untied", "llama", "llama-bias", "mistral", "qwen2", "qwen3", "llama-bf16"}) {
    INFO(std::string(name));
    quiet_loss(oracle(name) + "/model");
  }
}

TEST_CASE("an added tensor or setting changes the loss, or is refused by name") {
  const Json settings = Json::parse(R"({"rms_norm_eps": 0.5, "layer_norm_epsilon": 0.5, "hidden_act": "relu",
    "activation_function": "relu", "attention_bias": true, "mlp_bias": true, "sliding_window": 4, "rope_theta": 3,
    "rope_interleaved": true, "attention_multiplier": 0.1, "final_logit_softcapping": 2, "clip_qkv": 0.01, "n_layer": 2,
    "num_hidden_layers": 2, "auto_map": {"AutoModel": "own.Model"}, "layer_types": ["linear_attention"],
    "original_max_position_embeddings": 8, "scale_attn_weights": false, "partial_rotary_factor": 0.5,
    "rope_scaling": {"rope_type": "default", "mrope_section": [1, 1]}})");
  const Words tensors{"score.weight", "model.layers.9.mlp.up_proj.weight", "model.layers.0.self_attn.sinks",
                      "lm_head.bias"};
  std::mt19937_64 random(1);
  for (const char* name : {"gpt2-untied/model", "llama/model", "mistral/model"}) {
    const double usual = quiet_loss(oracle(name));
    const Json config = read_json_object(fs::path(oracle(name)) / "config.json");
    for (const auto& setting : settings.items()) {
      if (config.value(setting.key(), Json()) == setting.value()) continue;
      const FolderCopy copy(name);
      copy.set({{setting.key(), setting.value()}});
      const Outcome outcome = evaluate(copy.path());
      INFO(std::string(name), " with ", setting.key(), ": ", outcome.err);
      // A rate that the newer spelling overrides has no effect in `transformers` either.
      const bool overridden = setting.key() == "rope_theta" && config.contains("rope_parameters");
      const bool changed = outcome.status == 0 && Json::parse(outcome.out)["loss"] != usual;
      const bool named = contains(outcome.err, setting.key()) || contains(outcome.err, "lacks the tensor") ||
                         contains(outcome.err, "no place for");
      CHECK((changed || overridden || (named && outcome.status == 2)));
    }
    FolderCopy copy(name);
    const std::string& added = tensors[random() % tensors.size()];
    copy.tensors[added] = {1, 2};
    copy.save();
    check_failure(evaluate(copy.path()), 2, {'"' + added + '"', "--ignore " + added});
    CHECK(Json::parse(evaluate(copy.path(), {"--ignore", added}).out)["loss"] == usual);
  }
}

TEST_CASE("a stored head that differs unties the model, and an equal one does not") {
  const FolderCopy own("llama/model");
  own.set({{"tie_word_embeddings", true}});
  const Outcome outcome = evaluate(own.path());
  CHECK(contains(outcome.err, "untied"));
  CHECK(Json::parse(outcome.out)["loss"] == quiet_loss(oracle("llama/model")));
  const SavedRun saved({"--model", own.path()});
  saved.launch({2});
  CHECK(read_json_object(saved.out() / "model/config.json")["tie_word_embeddings"] == false);
  quiet_loss(saved.out() / "model");
  saved.check_resumes();

  FolderCopy equal("qwen2/model");
  equal.tensors["lm_head.weight"] = equal.tensors.at("model.embed_tokens.weight");
  equal.shapes["lm_head.weight"] = equal.shapes.at("model.embed_tokens.weight");
  equal.save();
  CHECK(quiet_loss(equal.path()) == quiet_loss(oracle("qwen2/model")));
}

TEST_CASE("blocks that the config leaves out, and other safetensors files, are named") {
  const FolderCopy copy("llama/model");
  copy.set({{"num_hidden_layers", 3}});
  copy.scratch().write("consolidated.safetensors", "");
  check_failure(evaluate(copy.path()), 2, {"model.layers.3.mlp.up_proj.weight", "--ignore 'model.layers.3.*'"});
  const Outcome outcome = evaluate(copy.path(), flags("--ignore model.layers.3"));
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "consolidated.safetensors"));
}

TEST_CASE("what --ignore left out is not asked for again, and is not in the saved model") {
  FolderCopy copy("llama/model");
  copy.set({{"next_years_scale", 2}});
  copy.tensors["score.weight"] = {1, 2};
  copy.save();
  const SavedRun saved(Words{"--model", copy.path()} + flags("--lora-rank 2"));
  for (const char* command : {"plan", "generate", "export"}) {
    const Words own =
        command == std::string("export") ? Words{copy.path(), "--out", "new"} : Words{"--model", copy.path()};
    check_failure(run(stagecoach_on(0) + Words{command} + own +
                      (command == std::string("generate") ? flags("--prompt a") : Words{})),
                  2, {"next_years_scale"});
  }
  check_failure(run(saved.command({0, flags("--ignore next_years_scale")})), 2, {"score.weight"});
  saved.launch({0, flags("--ignore next_years_scale,score.*")});
  saved.launch({2, flags("--steps 4")});
  CHECK(!read_json_object(saved.out() / "model/config.json").contains("next_years_scale"));
  CHECK(std::abs(quiet_loss(saved.out() / "adapter") - quiet_loss(saved.out() / "model")) < 1e-5);
  output_of(stagecoach_on(0) + Words{"export", saved.out(), "--out", "new"});
}

TEST_CASE("the keys that published models carry for other programs are no alarm, but their other values are") {
  const auto with = [](const char* model, const char* keys) {
    const FolderCopy copy(model);
    copy.set(Json::parse(keys));
    return evaluate(copy.path());
  };
  for (const auto& [model, keys] :
       {std::pair("qwen3.5/model", R"({"output_gate_type": "swish", "language_model_only": false})"),
        {"qwen3.5-vision/model",
         R"({"language_model_only": false, "mtp_num_hidden_layers": 1, "unsloth_fixed_mtp": true})"},
        {"qwen3-moe/model", R"({"qkv_bias": false, "use_qk_norm": true, "shared_expert_intermediate_size": 0})"}}) {
    CHECK(with(model, keys).err == "");
  }
  check_failure(with("qwen3.5/model", R"({"output_gate_type": "sigmoid"})"), 2, {"output_gate_type"});
  check_failure(with("qwen3-moe/model", R"({"shared_expert_intermediate_size": 8})"), 2,
                {"shared_expert_intermediate_size"});
}

TEST_CASE("a folder without weights gets random ones only from --from-scratch") {
  const FolderCopy copy("llama/model");
  fs::remove(copy.path() / "model.safetensors");
  const Words data{"--data", oracle("text.txt")};
  for (const Words& command :
       {Words{"train", "--steps", "1"} + data, Words{"eval"} + data, flags("generate --prompt a"),
        Words{"generate", "--max-tokens", "1", "--data", copy.scratch().write("prompts.txt", "a")}}) {
    const Words words = stagecoach_on(0) + command + Words{"--model", copy.path()};
    check_failure(run(words), 2, {"has no weights", "--from-scratch"});
    output_of(words + flags("--from-scratch"));
  }
}

TEST_CASE("an export keeps every chat template, unless the run replaced them") {
  const FolderCopy copy("llama/model");
  const std::map<std::string, std::string> templates{{"chat_template.json", R"({"chat_template": "{{ 1 }}"})"},
                                                     {"additional_chat_templates/tool_use.jinja", "{{ 2 }}"}};
  for (const auto& [name, text] : templates) copy.scratch().write(name, text);
  const SavedRun saved(Words{"--model", copy.path()} + flags("--lora-rank 2"));
  saved.launch();
  const Scratch scratch;
  output_of(stagecoach_on(0) + Words{"export", saved.out(), "--out", scratch / "export"});
  output_of(stagecoach_on(0) +
            Words{"train", "--model", copy.path(), "--data", scratch.write("a.csv", "prompt,completion\na,b\n"),
                  "--out", scratch / "chatml"} +
            flags("--chat-template chatml --steps 1"));
  for (const auto& [name, text] : templates) {
    for (const fs::path& folder : {saved.out() / "model", saved.out() / "adapter", scratch / "export"}) {
      CHECK(contents_of(folder / name) == text);
    }
    CHECK(!fs::exists(scratch / "chatml/model" / name));
  }
}

TEST_CASE("tensors load from under the names of wrappers") {
  for (const char* prefix : {"_orig_mod.", "module.", "module._orig_mod."}) {
    FolderCopy copy("llama/model");
    for (const auto& [name, values] : std::exchange(copy.tensors, {})) {
      copy.tensors[prefix + name] = values;
      copy.shapes[prefix + name] = copy.shapes.at(name);
    }
    copy.save();
    CHECK(quiet_loss(copy.path()) == quiet_loss(oracle("llama/model")));
  }
}

TEST_CASE("weights in a form that is not read never give way to random ones") {
  for (const char* name :
       {"weights.bin", "hf_model_0001_0.pt", "a.PTH", "last.ckpt", "q4.gguf", "checkpoint-500/model.safetensors"}) {
    const FolderCopy copy("llama/model");
    fs::remove(copy.path() / "model.safetensors");
    copy.scratch().write(name, "weights");
    const Words training = stagecoach_on(0) + oracle_training("llama") + Words{"--model", copy.path()};
    check_failure(run(training), 2, {name, "save_pretrained"});
    CHECK(run(training + flags("--from-scratch")).status == 0);
  }
  // A token file beside a config is data.
  const FolderCopy copy("llama/model");
  fs::remove(copy.path() / "model.safetensors");
  const fs::path tokens = copy.scratch().write("train.bin", packed(std::vector<std::uint64_t>(99, 7), 2));
  const Outcome outcome = run(stagecoach_on(0) + Words{"train", "--model", copy.path(), "--data", tokens} +
                              flags("--seq-len 9 --lora-rank 2"));
  check_failure(outcome, 2, {"has no weights"});
}

TEST_CASE("an adapter is applied as peft does: beside the weights, or over the base that it names") {
  for (const auto& [name, base] :
       {std::pair{"lora-gpt2", "gpt2-tied"}, {"lora-qwen3", "qwen3"}, {"lora-llama-bf16", "llama-bf16"}}) {
    const std::string case_name = name;
    INFO(case_name);
    const FolderCopy adapter(std::string(name) + "/adapter");
    adapter.set({{"base_model_name_or_path", oracle(base) + "/model"}});
    check_reads_as(adapter.path(), name);
    const double loss = quiet_loss(adapter.path());
    CHECK(loss != quiet_loss(oracle(base) + "/model"));

    adapter.set({{"base_model_name_or_path", "/nowhere"}});
    check_failure(evaluate(adapter.path()), 2, {"base_model_name_or_path", "/nowhere"});
    fs::copy(oracle(base) + "/model", adapter.path());
    CHECK(quiet_loss(adapter.path()) == loss);
  }
}

TEST_CASE("a run's own adapter gives its merged model's loss, and LoRA on an adapter exports and resumes") {
  const SavedRun first(flags("--lora-rank 2 --lr 1e-2"));
  first.launch();
  CHECK(std::abs(quiet_loss(first.out() / "adapter") - quiet_loss(first.out() / "model")) < 1e-5);
  const SavedRun second({"--lora-rank", "2", "--model", first.out() / "adapter"});
  second.launch({2});
  second.check_resumes();
  const Scratch scratch;
  output_of(stagecoach_on(0) + Words{"export", "--from", second.out(), "--out", scratch / "model"});
  CHECK(std::abs(quiet_loss(scratch / "model") - quiet_loss(second.out() / "adapter")) < 1e-5);
}

TEST_CASE("an adapter's setting that changes the mathematics is named") {
  const Json settings = Json::parse(R"([{"init_lora_weights": "pissa"}, {"init_lora_weights": "pissa_niter_4"},
    {"init_lora_weights": "olora"}, {"init_lora_weights": "corda"}, {"alora_invocation_tokens": [1]}, {"use_dora": true},
    {"lora_bias": true}, {"peft_type": "IA3"}, {"layer_replication": [[0, 2]]}, {"trainable_token_indices": [3]},
    {"alpha_pattern": {"([": 1}}, {"layers_to_transform": 1}, {"target_modules": ["q_proj"]},
    {"target_modules": ".*q_proj"}, {"target_modules": "(["}, {"exclude_modules": ["v_proj"]}, {"use_next_years_lora": true}])");
  for (const Json& setting : settings) {
    const FolderCopy adapter("lora-qwen3/adapter");
    adapter.set({{"base_model_name_or_path", oracle("qwen3/model")}});
    adapter.set(setting);
    const Words training =
        stagecoach_on(0) + oracle_training("qwen3") + Words{"--lora-rank", "3", "--lora-init", adapter.path()};
    for (const Outcome& outcome : {evaluate(adapter.path()), run(training)}) {
      INFO(setting.dump(), outcome.err);
      CHECK(contains(outcome.err, '"' + setting.begin().key() + '"'));
      CHECK(outcome.status == 2);
    }
  }
}

TEST_CASE("dropout rates that a run replaces are named") {
  const FolderCopy copy("llama/model");
  copy.set({{"attention_dropout", 0.25}});
  CHECK(contains(output_of(stagecoach_on(0) + oracle_training("llama") + Words{"--model", copy.path()}),
                 "attention_dropout 0.25"));
}

TEST_CASE("a run and its adapter keep their model's commit") {
  const Scratch cache;
  const auto add_commit = [&](char digit, const char* model) {
    const std::string commit(40, digit);
    const fs::path folder = cache / ("models--acme--tiny/snapshots/" + commit);
    fs::create_directories(folder);
    fs::copy(oracle(model), folder);
    cache.write("models--acme--tiny/refs/v1", commit);
  };
  add_commit('a', "llama/model");
  const Words offline = Words{"env", "HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + cache.path().string()};
  const SavedRun saved(flags("--model acme/tiny@v1 --lora-rank 2"));
  CHECK(train(offline + saved.command())["model_commit"] == std::string(40, 'a'));
  const Json adapter = read_json_object(saved.out() / "adapter/adapter_config.json");
  CHECK(adapter["base_model_name_or_path"] == "acme/tiny");
  CHECK(adapter["revision"] == std::string(40, 'a'));

  add_commit('b', "mistral/model");
  CHECK(train(offline + saved.command({2, flags("--steps 4")}))["model_commit"] == std::string(40, 'a'));
  output_of(offline + stagecoach_on(0) + Words{"export", "--from", saved.out(), "--out", cache / "exported"});
  CHECK(contents_of(cache / "exported/model.safetensors") == contents_of(saved.out() / "model/model.safetensors"));
  for (const fs::path& folder : {saved.out() / "adapter", cache / "exported/adapter"}) {
    const Json result = json_of(offline + stagecoach_on(0) +
                                Words{"eval", "--model", folder, "--data", oracle("text.txt"), "--seq-len", "19"});
    CHECK(std::abs(result["loss"].get<double>() - quiet_loss(saved.out() / "model")) < 1e-5);
  }
  cache.write("models--acme--tiny/refs/main", std::string(40, 'b'));
  CHECK(train(offline + stagecoach_on(0) + oracle_training("llama") +
              flags("--model acme/tiny --lora-rank 2 --lora-init") + Words{saved.out() / "adapter"})["model_commit"] ==
        std::string(40, 'a'));
}

}  // namespace stagecoach::test
