#include <doctest/doctest.h>
#include <fmt/core.h>

#include "base/hash.h"
#include "base/publish.h"
#include "e2e/commands.h"
#include "e2e/saved_run.h"

namespace stagecoach::test {
namespace {

Outcome export_model(const fs::path& from, const fs::path& out, const Words& options = {}) {
  return run(stagecoach_on(0) + Words{"export", "--from", from, "--out", out} + options);
}

bool same_file(const fs::path& one, const fs::path& other, std::string_view name = "model.safetensors") {
  return contents_of(one / name) == contents_of(other / name);
}

}  // namespace

TEST_CASE("snapshots are on by default, and --save-every and --keep say which stay") {
  const SavedRun usual;
  usual.launch({2});
  CHECK(names_in(usual.out()) == Words{".lock", "metrics.jsonl", "model", "snapshots", "status"});
  CHECK(names_in(usual.out() / "snapshots") == Words{"step-00000003"});
  CHECK(names_in(usual.snapshot(3)) ==
        Words{"manifest.json", "model", "part-00000.safetensors", "part-00001.safetensors", "steps.jsonl"});

  const SavedRun often;
  often.launch({0, {"--steps", "9", "--save-every", "2", "--keep", "3"}});
  CHECK(names_in(often.out() / "snapshots") == Words{"step-00000006", "step-00000008", "step-00000009"});
  often.launch({0, {"--steps", "10", "--keep", "1"}});
  CHECK(names_in(often.out() / "snapshots") == Words{"step-00000010"});

  const SavedRun never;
  train(stagecoach_on(0) + never.arguments() + Words{"--save-every", "0"});
  CHECK(names_in(never.out()) == Words{".lock", "metrics.jsonl", "model", "status"});
}

TEST_CASE("a damaged snapshot is named and set aside, and the one before it is used") {
  const SavedRun original;
  const Json expected = original.launch({2, {"--save-every", "1"}});
  struct Damage {
    const char* file;
    void (*inflict)(const fs::path&);
    size_t ranks = 0;
  };
  const auto flip = [](const fs::path& path) { flip_bit(path, 100); };
  const auto cut = [](const fs::path& path) { fs::resize_file(path, fs::file_size(path) / 2); };
  const auto empty = [](const fs::path& path) { fs::resize_file(path, 0); };
  const auto lose = [](const fs::path& path) { fs::remove(path); };
  for (const Damage& damage : {Damage{"part-00001.safetensors", flip, 3},
                               {"part-00000.safetensors", cut},
                               {"part-00001.safetensors", lose},
                               {"manifest.json", flip, 2},
                               {"manifest.json", empty},
                               {"manifest.json", lose},
                               {"steps.jsonl", cut},
                               {"model/config.json", flip}}) {
    const SavedRun saved;
    fs::copy(original.out(), saved.out(), fs::copy_options::recursive);
    const fs::path file = saved.snapshot(3) / damage.file;
    damage.inflict(file);
    const Outcome outcome = run(saved.command({damage.ranks, {"--report", saved.out() / "report.json"}}));
    INFO(file, outcome.err);
    REQUIRE(outcome.status == 0);
    CHECK(contains(outcome.err, saved.snapshot(3).string() + " is damaged"));
    CHECK(contains(outcome.err, file.string()));
    CHECK(contains(outcome.out, "Resuming after step 2"));
    const Json report = read_json_object(saved.out() / "report.json");
    check_same_run(report, expected);
    CHECK(saved.metrics() == report["steps"]);
    CHECK(names_in(saved.out() / "snapshots") == Words{"step-00000002", "step-00000003", "step-00000003.damaged"});
  }
}

TEST_CASE("with every snapshot damaged, nothing is changed") {
  const SavedRun saved;
  saved.launch({0, {"--save-every", "1"}});
  for (const size_t step : {2U, 3U}) flip_bit(saved.snapshot(step) / "part-00000.safetensors", 1);
  check_failure(run(saved.command({2})), 2, {"no snapshot", "is whole"});
  check_failure(export_model(saved.out(), saved.out() / "exported"), 2, {"no whole snapshot"});
  CHECK(names_in(saved.out()) == Words{".lock", "metrics.jsonl", "model", "snapshots", "status"});
  CHECK(names_in(saved.out() / "snapshots") == Words{"step-00000002", "step-00000003"});
  CHECK(saved.metrics().size() == 3);
}

TEST_CASE("a snapshot of a later format is refused, not passed over") {
  const SavedRun saved;
  saved.launch({0, {"--save-every", "1"}});
  const fs::path path = saved.snapshot(3) / "manifest.json";
  const std::string rest = "\n \"format_version\": 4\n}\n";
  publish_file(path, fmt::format(R"({{"checksum": "{}",{})", to_hex(hash_text(rest)), rest));
  check_failure(run(saved.command()), 2, {"format version 4"});
  CHECK(saved.saved_step() == 3);
}

TEST_CASE("export makes the model that the run would have, from the newest whole snapshot or a named one") {
  const Scratch scratch;
  const SavedRun saved;
  saved.launch({3, {"--steps", "2", "--save-dtype", "bf16"}});
  fs::rename(saved.out() / "model", scratch / "after-2");
  saved.launch({4, flags("--replicas 2 --save-dtype f32")});

  CHECK(export_model(saved.out(), scratch / "newest").status == 0);
  CHECK(same_file(scratch / "newest", saved.out() / "model"));
  CHECK(same_file(scratch / "newest", saved.out() / "model", "config.json"));
  CHECK(export_model(saved.snapshot(2), scratch / "new/named/", {"--save-dtype", "bf16"}).status == 0);
  CHECK(same_file(scratch / "new/named", scratch / "after-2"));
  CHECK(same_file(scratch / "new/named", scratch / "after-2", "config.json"));

  flip_bit(saved.snapshot(3) / "part-00003.safetensors", 1);
  CHECK(contains(export_model(saved.out(), scratch / "older", {"--save-dtype", "bf16"}).err, "is damaged"));
  CHECK(same_file(scratch / "older", scratch / "after-2"));

  check_failure(export_model(saved.out(), scratch / "newest"), 2, {"is not empty"});
  check_failure(export_model(scratch / "nowhere", scratch / "none"), 2, {"nowhere", "no whole snapshot"});
}

TEST_CASE("export merges an adapter into the model that it was trained on, and no other") {
  const Scratch scratch;
  fs::copy(oracle("qwen3/model"), scratch / "base");
  const SavedRun saved({"--model", scratch / "base", "--lora-rank", "3"});
  saved.launch({2});
  CHECK(export_model(saved.out(), scratch / "merged").status == 0);
  CHECK(same_file(scratch / "merged", saved.out() / "model"));
  CHECK(same_file(scratch / "merged/adapter", saved.out() / "adapter", "adapter_model.safetensors"));

  fs::rename(scratch / "base", scratch / "moved");
  check_failure(export_model(saved.out(), scratch / "lost"), 2, {"--model", scratch / "base"});
  CHECK(export_model(saved.out(), scratch / "found", {"--model", scratch / "moved"}).status == 0);
  CHECK(same_file(scratch / "found", saved.out() / "model"));

  flip_bit(scratch / "moved/model.safetensors", 4);
  check_failure(export_model(saved.out(), scratch / "wrong", {"--model", scratch / "moved"}), 2, {"is not the model"});
  check_failure(export_model(saved.out(), scratch / "wrong", {"--model", oracle("llama/model")}), 2,
                {"is not the model"});
  CHECK(names_in(scratch.path()) == Words{"found", "merged", "moved"});
}

TEST_CASE("the kept snapshot of format version 1 exports and resumes") {
  const fs::path kept = fixture("snapshot-v1");
  const Scratch scratch;
  CHECK(export_model(kept, scratch / "exported").status == 0);

  fs::create_directory(scratch / "run");
  fs::copy(kept / "snapshots", scratch / "run/snapshots", fs::copy_options::recursive);
  const Words resuming = oracle_training("gpt2-tied") + Words{"--out", scratch / "run", "--resume"};
  train(stagecoach_on(0) + resuming + Words{"--steps", "2"});
  CHECK(same_file(scratch / "exported", scratch / "run/model"));

  // Only the snapshot knows the first two steps; the oracle knows the third.
  const Json report = train(stagecoach_on(3) + resuming);
  check_steps(report, "gpt2-tied");
  const std::string history = contents_of(kept / "snapshots/step-00000002/steps.jsonl");
  Json first = Json::parse(history.substr(0, history.find('\n')));
  first["computed_tokens"] = first["tokens"];
  CHECK(report["steps"][0] == first);
}

}  // namespace stagecoach::test
