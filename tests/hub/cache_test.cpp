#include <doctest/doctest.h>

#include <future>

#include "base/publish.h"
#include "base/strings.h"
#include "hub/mock_hub.h"

namespace stagecoach::test {

TEST_CASE_FIXTURE(MockHub, "a download has the layout of the Hugging Face cache") {
  const Files wanted = files;
  files["pytorch_model.bin"] = "not wanted";
  CHECK(fetch() == snapshot());
  CHECK(files_in(snapshot()) == wanted);
  CHECK(files_in(folder() / "blobs").size() == wanted.size());
  CHECK(files_in(folder() / "refs") == Files{{"main", commit}});
  for (const auto& [name, contents] : wanted) {
    CHECK(fs::read_symlink(snapshot() / name) == "../../blobs/" + etag(name));
    CHECK(fs::exists(settings.cache / ".locks/models--acme--tiny" / (etag(name) + ".lock")));
  }
  CHECK(fs::exists(folder() / ".no_exist" / commit / "merges.txt"));
}

TEST_CASE_FIXTURE(MockHub, "only the wanted files are fetched") {
  CHECK(files_in(fetch(HubFiles::kConfig)).size() == 1);
  CHECK(files_in(fetch(HubFiles::kTokenizer)).size() == 3);
  CHECK(storage.take_requests().empty());
  CHECK(files_in(fetch(HubFiles::kAll)) == files);
}

TEST_CASE_FIXTURE(MockHub, "an adapter is fetched in place of a model, and then needs no network") {
  files = {{"adapter_config.json", "{}"}, {"adapter_model.safetensors", "lora"}, {"tokenizer.json", "{}"}};
  CHECK(files_in(fetch(HubFiles::kConfig)).size() == 2);
  CHECK(files_in(fetch()) == files);
  settings.offline = true;
  CHECK(files_in(fetch()) == files);
}

TEST_CASE_FIXTURE(MockHub, "each shard of an index is fetched once") {
  shard({"b.safetensors", "a.safetensors", "b.safetensors"});
  CHECK(files_in(fetch()) == files);
  CHECK(storage.take_requests().size() == 2);
}

TEST_CASE_FIXTURE(MockHub, "a whole cached copy needs no network") {
  SUBCASE("one weights file") {}
  SUBCASE("shards") { shard({"a.safetensors", "b.safetensors"}); }
  fetch();
  hub.take_requests();
  lines.clear();
  CHECK(fetch() == snapshot());
  CHECK(hub.take_requests().empty());
  CHECK(lines.empty());
}

TEST_CASE_FIXTURE(MockHub, "a revision stays at its commit until a refresh, which keeps unchanged blobs") {
  const fs::path old = fetch();
  storage.take_requests();
  commit.assign(40, 'b');
  files["config.json"] = R"({"model_type": "llama"})";
  CHECK(fetch() == old);
  settings.refresh = true;
  CHECK(fetch() == snapshot());
  CHECK(files_in(snapshot()) == files);
  CHECK(files_in(folder() / "refs") == Files{{"main", commit}});
  CHECK(storage.take_requests().empty());
}

TEST_CASE_FIXTURE(MockHub, "a failed refresh leaves the older copy in use") {
  const fs::path old = fetch();
  commit.assign(40, 'b');
  files[kWeights] += "more";
  storage_fault = [](const Request&, Reply& reply) { reply = {.status = 503}; };
  settings.refresh = true;
  CHECK(contains(failure<Error>(), "503"));
  settings.refresh = false;
  CHECK(fetch() == old);
}

TEST_CASE_FIXTURE(MockHub, "a damaged cache is repaired") {
  fetch();
  SUBCASE("a removed blob") { fs::remove(blob(kWeights)); }
  SUBCASE("a broken reference") { publish_file(folder() / "refs/main", "../elsewhere"); }
  SUBCASE("a shortened blob, on a refresh") {
    fs::resize_file(blob(kWeights), 10);
    settings.refresh = true;
  }
  CHECK(fetch() == snapshot());
  CHECK(files_in(snapshot()) == files);
}

TEST_CASE_FIXTURE(MockHub, "a revision may be a commit or a reference with slashes") {
  CHECK(fetch(HubFiles::kConfig, "acme/tiny@" + commit) == snapshot());
  CHECK_FALSE(fs::exists(folder() / "refs"));
  CHECK(fetch(HubFiles::kConfig, "acme/tiny@refs/pr/3") == snapshot());
  CHECK(files_in(folder() / "refs/refs/pr") == Files{{"3", commit}});
}

TEST_CASE_FIXTURE(MockHub, "a copy without links or marks of absence serves a node that cannot ask the hub") {
  for (const auto& [name, contents] : files) {
    scratch.write("cache/models--acme--tiny/snapshots/" + commit + "/" + name, contents);
  }
  scratch.write("cache/models--acme--tiny/refs/main", commit + "\n");
  const DeadPort closed(false);
  SUBCASE("offline mode") { settings.offline = true; }
  SUBCASE("no route") { settings.endpoint = closed.origin(); }
  SUBCASE("an outage") {
    hub_fault = [](const Request&, Reply& reply) { reply = {.status = 503}; };
  }
  SUBCASE("no token") {
    hub_fault = [](const Request&, Reply& reply) { reply = {.status = 401}; };
  }
  CHECK(fetch() == snapshot());
  REQUIRE(lines.size() == 1);
  CHECK(contains(lines[0], "Using the cached copy of acme/tiny"));
}

TEST_CASE_FIXTURE(MockHub, "offline mode asks nothing, and refuses a copy that lacks what is wanted") {
  HubFiles wanted = HubFiles::kAll;
  SUBCASE("nothing is cached") {}
  SUBCASE("no weights") { fetch(HubFiles::kTokenizer); }
  SUBCASE("no tokenizer") {
    fetch(HubFiles::kConfig);
    wanted = HubFiles::kTokenizer;
  }
  SUBCASE("a missing shard") {
    shard({"a.safetensors", "b.safetensors"});
    fs::remove(fetch() / "b.safetensors");
  }
  hub.take_requests();
  settings.offline = true;
  const std::string message = failure(wanted);
  CHECK(contains(message, "HF_HUB_OFFLINE"));
  CHECK(contains(message, "stagecoach download --model acme/tiny"));
  CHECK(hub.take_requests().empty());
}

TEST_CASE_FIXTURE(MockHub, "only the hub's own 404 marks a file as absent") {
  hub_fault = [](const Request& request, Reply& reply) {
    if (request.target.ends_with("chat_template.jinja")) reply = {.status = 404};
  };
  CHECK(!fs::exists(fetch() / "chat_template.jinja"));
  CHECK(!contains(join(lines, ""), "404"));
  CHECK(contains(doubt_of_absence(snapshot() / "chat_template.jinja"), "404 that was not the hub's own"));
  CHECK(doubt_of_absence(snapshot() / "merges.txt").empty());
  hub_fault = {};
  CHECK(files_in(fetch()) == files);
}

TEST_CASE_FIXTURE(MockHub, "of many callers at once, one downloads each file") {
  std::vector<std::future<Files>> ranks(5);
  for (auto& rank : ranks) {
    rank = std::async(std::launch::async,
                      [&] { return files_in(fetch_model("acme/tiny", HubFiles::kAll, settings, {})); });
  }
  for (auto& rank : ranks) CHECK(rank.get() == files);
  CHECK(storage.take_requests().size() == 1);
}

TEST_CASE_FIXTURE(MockHub, "a download that another process holds") {
  fetch(HubFiles::kTokenizer);
  leave_draft(files[kWeights].substr(0, 25'000));
  const fs::path lock_file = settings.cache / ".locks/models--acme--tiny" / (etag(kWeights) + ".lock");
  std::optional<File> lock = File::try_lock(lock_file);
  REQUIRE(lock.has_value());

  SUBCASE("is taken up where that one died") {
    fetch_model("acme/tiny", HubFiles::kAll, settings, [&](std::string_view line) {
      if (lock) {
        CHECK(line ==
              "Waiting for another process to download acme/tiny/model.safetensors: 24.4 KiB of 97.7 KiB (25%)");
      }
      lock.reset();
    });
    CHECK(storage_offsets() == std::vector<size_t>{25'000});
    CHECK(files_in(snapshot()) == files);
  }
  SUBCASE("is not awaited for ever") {
    settings.lock_seconds = 0.05;
    CHECK(contains(failure<Error>(), "another process holds " + lock_file.string()));
    CHECK(storage.take_requests().empty());
  }
}

TEST_CASE_FIXTURE(MockHub, "a cache that cannot be written is named") {
  settings.cache = scratch.write("a file", "") / "hub";
  CHECK(contains(failure(), "cannot write to " + settings.cache.string()));
}

}  // namespace stagecoach::test
