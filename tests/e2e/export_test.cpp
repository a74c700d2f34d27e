#include "e2e/commands.h"
#include "e2e/model_copy.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

Outcome export_from(const fs::path& from, const fs::path& out, const Words& options = {}) {
  return run(stagecoach_on(0) + Words{"export", from, "--out", out} + options);
}

/// In a folder of its own, so that every such file has one name.
std::string exported_gguf(const fs::path& from, const Words& options = {}) {
  const Scratch scratch;
  const Outcome outcome = export_from(from, scratch / "new/model.gguf", options);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(names_in(scratch / "new") == Words{"Modelfile", "model.gguf", "model.md"});
  return contents_of(scratch / "new/model.gguf");
}

}  // namespace

TEST_CASE("a run, its snapshot and its model's folder give one GGUF file") {
  for (const Words& options : {Words{}, Words{"--model", oracle("qwen3/model"), "--lora-rank", "3"}}) {
    const SavedRun saved(options);
    saved.launch({0});
    const std::string bytes = exported_gguf(saved.out());
    CHECK(bytes.starts_with("GGUF"));
    CHECK(bytes == exported_gguf(saved.snapshot(3)));
    CHECK(bytes == exported_gguf(saved.out() / "model"));
    CHECK(exported_gguf(saved.out(), flags("--save-dtype bf16")).size() < bytes.size());
  }
}

TEST_CASE("a model's folder is exported in another type, and an adapter's merged into its base") {
  const Scratch scratch;
  fs::copy(oracle("qwen3/model"), scratch / "base");
  const SavedRun saved({"--model", scratch / "base", "--lora-rank", "3"});
  saved.launch({0, flags("--save-dtype f32")});
  const auto weights_in = [](const fs::path& folder) { return contents_of(folder / "model.safetensors"); };
  REQUIRE(export_from(saved.out(), scratch / "from-run", flags("--save-dtype bf16")).status == 0);
  REQUIRE(export_from(saved.out() / "model", scratch / "from-model", flags("--save-dtype bf16")).status == 0);
  CHECK(weights_in(scratch / "from-model") == weights_in(scratch / "from-run"));

  const fs::path adapter = saved.out() / "adapter";
  REQUIRE(export_from(adapter, scratch / "merged").status == 0);
  const auto loss_of = [](const fs::path& model) {
    return json_of(stagecoach_on(0) + Words{"eval", "--model", model, "--data", oracle("text.txt")})["loss"];
  };
  CHECK(loss_of(scratch / "merged") == loss_of(adapter));
  CHECK(loss_of(scratch / "merged") != loss_of(scratch / "base"));
  CHECK(exported_gguf(adapter) == exported_gguf(scratch / "merged"));

  fs::rename(scratch / "base", scratch / "moved");
  CHECK(exported_gguf(adapter, {"--model", scratch / "moved"}) == exported_gguf(scratch / "merged"));
  check_failure(export_from(scratch / "merged", scratch / "no", {"--model", scratch / "moved"}), 2, {"a whole model"});
  fs::remove(scratch / "moved/model.safetensors");
  check_failure(export_from(scratch / "moved", scratch / "no"), 2, {"has no weights"});
}

TEST_CASE("the extension of --out chooses the format") {
  const Scratch scratch;
  REQUIRE(export_from(oracle("llama/model"), scratch / "a.GGUF").status == 0);
  CHECK(fs::is_regular_file(scratch / "a.GGUF"));
  check_failure(export_from(oracle("llama/model"), scratch / "b.gguf", flags("--format hf")), 2, {"--format hf"});
}

TEST_CASE("a GGUF export overwrites nothing") {
  const Scratch scratch;
  const std::string model = oracle("llama/model");
  scratch.write("Modelfile", "mine");
  CHECK(contains(export_from(model, scratch / "a.gguf").out, "a.Modelfile"));
  CHECK(contents_of(scratch / "a.Modelfile").starts_with("FROM \"./a.gguf\"\n"));
  check_failure(export_from(model, scratch / "a.gguf"), 2, {"a.gguf exists"});
  fs::remove(scratch / "a.gguf");
  CHECK(export_from(model, scratch / "a.gguf").status == 0);
  scratch.write("b.Modelfile", "mine too");
  check_failure(export_from(model, scratch / "b.gguf"), 2, {"both Modelfile and b.Modelfile"});
  CHECK(contents_of(scratch / "Modelfile") == "mine");
  CHECK(names_in(scratch.path()) == Words{"Modelfile", "a.Modelfile", "a.gguf", "b.Modelfile"});
}

TEST_CASE("a GGUF export that fails leaves nothing") {
  const Scratch scratch;
  const std::string model = oracle("llama/model");
  check_failure(export_from(model, scratch / "folder", flags("--format gguf")), 2, {"ends in .gguf"});
  check_failure(export_from(model, scratch / "folder", flags("--save-dtype q8_0")), 2, {"only for --format gguf"});
  check_failure(export_from(oracle("gemma2/model"), scratch / "a.gguf"), 2, {"tie_word_embeddings", "--format hf"});

  FolderCopy large("llama/model");
  large.tensors["lm_head.weight"].back() = 1e5;
  large.save();
  check_failure(export_from(large.path(), scratch / "a.gguf", flags("--save-dtype f16")), 2, {"output.weight", "bf16"});

  const SavedRun saved({"--model", model, "--lora-rank", "3"});
  saved.launch({0});
  check_failure(export_from(saved.out(), scratch / "a.gguf", {"--model", large.path()}), 2, {"is not the model"});
  CHECK(names_in(scratch.path()).empty());
}

}  // namespace stagecoach::test
