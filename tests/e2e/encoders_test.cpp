// Classifiers and embedding models against PyTorch, and under every split.

#include "e2e/encoders.h"

#include "base/random.h"
#include "formats/safetensors.h"

namespace stagecoach::test {
namespace {

void check_against_pytorch(const Words& training, const std::string& name) {
  INFO(name);
  check_steps(train(training), "../encoders/" + name);
  Weights found = first_gradients(training);
  Weights expected = read_weights(encoder_fixture(name + "/gradients.safetensors"));
  // `peft` puts its prefix before the head's tensors too.
  for (const auto& [tensor, values] : Weights(expected)) {
    if (name.starts_with("lora") && !contains(tensor, ".lora_")) {
      expected[tensor.substr(std::string_view("base_model.model.").size())] = values;
      expected.erase(tensor);
    }
  }
  drop_key_biases(found);
  drop_key_biases(expected);
  check_gradients(found, expected);
}

std::string hash_of(const Json& report) { return report["weights_hash"]; }

TEST_CASE("each family's classifier and embedding model have PyTorch's losses and gradients") {
  for (const std::string& family : kHeadFamilies) {
    for (const std::string& name : {family + "-classify", family + "-embed"}) {
      check_against_pytorch(stagecoach_on(0) + encoder_training(name) + flags("--microbatch-size 3"), name);
    }
  }
}

TEST_CASE("LoRA on a classifier also trains its head, as peft does") {
  check_against_pytorch(
      stagecoach_on(2) + encoder_training("bert-classify") + Words{"--lora-init", encoder_fixture("lora-bert/adapter")},
      "lora-bert");
}

TEST_CASE("the contrastive loss spans the whole batch, however that is divided") {
  check_against_pytorch(stagecoach_on(0) + encoder_training("bert-embed") + flags("--microbatch-size 7"), "bert-embed");
  check_against_pytorch(stagecoach_on(4) + encoder_training("bert-embed") + flags("--microbatch-size 1 --replicas 2"),
                        "bert-embed");
}

TEST_CASE("embed gives sentence-transformers' vectors, and the same bits on any ranks and threads") {
  for (const std::string& family : kHeadFamilies) {
    INFO(family);
    const std::string model = encoder_fixture(family + "-embed/model");
    const std::vector<float> ours = embed_queries(model);
    CHECK(largest_difference(
              ours, read_weights(encoder_fixture(family + "-embed/embeddings.safetensors")).at("queries")) < 1e-5);
    if (family == "distilbert") CHECK(embed_queries(model, 2, flags("--threads 3")) == ours);
  }
}

TEST_CASE("the weights do not depend on the split, with dropout, a new head and a resume") {
  const Words schedules{"gpipe", "1f1b", "zb-h1", "zb-v", "interleaved"};
  const std::vector<Words> jobs{
      encoder_training("distilbert-embed"),
      encoder_training("modernbert-embed") + flags("--lora-rank 2 --precision bf16"),
      encoder_training("bert-embed") + flags("--precision int8"),
      encoder_training("bert-classify") + Words{"--model", encoder_fixture("bert-embed/model")},
      encoder_training("roberta-classify") + Words{"--model", encoder_fixture("roberta-embed/model")} +
          flags("--lora-rank 2")};
  for (size_t index = 0; index < jobs.size(); ++index) {
    const RandomKey key = RandomKey(27).with(index);
    const Words job = jobs[index] + flags("--microbatch-size 2 --shuffle on --dropout 0.1");
    const Words split{"--schedule",
                      schedules[key.bits(0) % schedules.size()],
                      "--checkpoint-activations",
                      index % 2 == 0 ? "full" : "off",
                      "--threads",
                      "2"};
    INFO(join(job + split, " "));
    const Scratch whole;
    const std::string hash = hash_of(train(stagecoach_on(0) + job + Words{"--out", whole.path()}));
    const Scratch out;
    train(stagecoach_on(2) + job + split + Words{"--steps", "1", "--out", out.path()});
    CHECK(hash_of(train(stagecoach_on(3) + job + Words{"--out", out.path(), "--resume"})) == hash);

    // An export from the snapshot is the model that one rank wrote.
    const Scratch exported;
    output_of(stagecoach_on(0) + Words{"export", "--from", out.path(), "--out", exported / "model"});
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(whole / "model")) {
      const fs::path name = entry.path().lexically_relative(whole.path());
      if (name.extension() != ".json" && name.extension() != ".safetensors") continue;
      INFO(name.string());
      CHECK(read_bytes(out.path() / name, kMiB) == read_bytes(entry, kMiB));
      CHECK(read_bytes(exported.path() / name, kMiB) == read_bytes(entry, kMiB));
    }
  }
}

TEST_CASE("an embedding model is saved with its modules, its prompts and its length") {
  for (const char* name : {"distilbert-embed", "llama-embed"}) {
    const Scratch out;
    train(stagecoach_on(0) + encoder_training(name) + Words{"--lr", "1e-12", "--out", out.path()});
    CHECK(largest_difference(embed_queries(out / "model"), embed_queries(encoder_fixture(name) + "/model")) < 1e-6);
  }
}

TEST_CASE("an adapter alone answers as the merged model does") {
  const Scratch out;
  train(stagecoach_on(0) + encoder_training("bert-classify") +
        Words{"--model", encoder_fixture("bert-embed/model"), "--lora-rank", "2", "--out", out / "labels"});
  const auto loss_of = [&](const char* model) {
    return json_of(stagecoach_on(0) +
                   Words{"eval", "--model", out / model, "--data", encoder_fixture("records.jsonl")})["loss"]
        .get<double>();
  };
  CHECK(loss_of("labels/adapter") == doctest::Approx(loss_of("labels/model")).epsilon(1e-5));
  train(stagecoach_on(0) + encoder_training("distilbert-embed") +
        Words{"--lora-rank", "2", "--seq-len", "20", "--out", out / "search"});
  CHECK(largest_difference(embed_queries(out / "search/adapter"), embed_queries(out / "search/model")) < 1e-5);
}

TEST_CASE("plan reads the data, and counts the head that a run would have") {
  for (const char* name : {"bert-classify", "distilbert-embed"}) {
    Words job = encoder_training(name) + Words{"--model", encoder_fixture("distilbert-embed/model")};
    const Json report = train(stagecoach_on(0) + job);
    job.front() = "plan";
    CHECK(json_of(stagecoach_on(0) + job)["parameters"] == report.at("parameters"));
  }
}

TEST_CASE("old names and pretraining heads load without --ignore") {
  const Scratch folder;
  fs::copy(encoder_fixture("bert-embed/model"), folder.path(), fs::copy_options::recursive);
  const SafetensorsFile stored(encoder_fixture("bert-embed/model/model.safetensors"));
  std::vector<TensorHeading> headings{{"cls.predictions.bias", {1}}};
  std::string values(sizeof(float), '\0');
  for (const auto& [name, tensor] : stored.tensors()) {
    headings.push_back({"bert." + replace_all(replace_all(name, "LayerNorm.weight", "LayerNorm.gamma"),
                                              "LayerNorm.bias", "LayerNorm.beta"),
                        tensor.shape});
    stored.copy(tensor, [&](std::span<const std::byte> piece) {
      values.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    });
  }
  folder.write("model.safetensors", safetensors_header(headings) + values);
  CHECK(embed_queries(folder.path()) == embed_queries(encoder_fixture("bert-embed/model")));
}

}  // namespace
}  // namespace stagecoach::test
