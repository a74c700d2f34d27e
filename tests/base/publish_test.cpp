#include "base/publish.h"

#include <doctest/doctest.h>

#include <map>

#include "base/error.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

using Contents = std::map<std::string, std::string>;

Contents contents_under(const fs::path& folder) {
  Contents found;
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    if (path.filename() == kOwnFilesList || (fs::is_directory(path) && !fs::is_empty(path))) continue;
    found[path.lexically_relative(folder)] = fs::is_regular_file(path) ? read_bytes(path, kKiB) : "(no file)";
  }
  return found;
}

std::vector<std::string> publish_these(const fs::path& target, const Contents& files,
                                       IfTaken if_taken = IfTaken::kReplace) {
  return publish_folder(target, "key", if_taken, [&](const fs::path& draft) {
    for (const auto& [name, text] : files) {
      make_folder(folder_of(draft / name));
      File::create(draft / name).append(text);
    }
  });
}

TEST_CASE("publishing a folder replaces and removes only the unchanged files that it wrote") {
  const Scratch scratch;
  const fs::path target = scratch / "model";
  publish_these(target, {{"key", "1"}, {"stale/file", "1"}, {"edited", "1"}, {"edited and stale", "1"}});
  for (const char* name : {"model/edited", "model/edited and stale", "model/notes/mine", "model/new"}) {
    scratch.write(name, "mine");
  }
  fs::create_symlink("nowhere", target / "link");

  CHECK(publish_these(target, {{"key", "2"}, {"edited", "2"}, {"new", "2"}}).size() == 2);
  CHECK(contents_under(target) == Contents{{"key", "2"},
                                           {"edited", "2"},
                                           {"new", "2"},
                                           {"edited.kept", "mine"},
                                           {"new.kept", "mine"},
                                           {"edited and stale", "mine"},
                                           {"notes/mine", "mine"},
                                           {"link", "(no file)"}});
  CHECK(is_foreign(target, "edited and stale"));
  CHECK_FALSE(is_foreign(target, "key"));
}

TEST_CASE("a list of files that leads out of its folder removes nothing") {
  const Scratch scratch;
  publish_these(scratch / "a", {{"key", "1"}, {"inner/file", "1"}});
  fs::rename(scratch / "a/inner", scratch / "moved");
  fs::create_symlink("../moved", scratch / "a/inner");
  publish_these(scratch / "a", {{"key", "2"}});
  CHECK(fs::exists(scratch / "moved/file"));
}

TEST_CASE("a folder or a file is published whole, or not at all") {
  const Scratch scratch;
  publish_these(scratch / "model", {{"key", "1"}});
  const auto fail_midway = [](const fs::path& draft) {
    File::create(draft / "key");
    throw Error("the disk is full");
  };
  for (const char* name : {"model", "other"}) {
    CHECK_THROWS_AS(publish_folder(scratch / name, "key", IfTaken::kReplace, fail_midway), Error);
  }
  CHECK_THROWS_AS(publish_file(scratch / "model/key", [](File&) { throw Error("the disk is full"); }), Error);
  CHECK_THROWS_AS(publish_these(scratch / "model", {{"key", "2"}}, IfTaken::kRefuse), InputError);
  CHECK_THROWS_AS(publish_file(scratch / "model/key", "2", IfTaken::kRefuse), InputError);
  CHECK(contents_under(scratch.path()) == Contents{{"model/key", "1"}});
}

TEST_CASE("two drafts of one target are apart, and the second to finish is refused") {
  const Scratch scratch;
  const auto overtaken = [&](const fs::path& draft) {
    File::create(draft / "key").append("slow");
    publish_these(scratch / "out", {{"key", "quick"}}, IfTaken::kRefuse);
    CHECK(read_bytes(draft / "key", kKiB) == "slow");
  };
  CHECK_THROWS_AS(publish_folder(scratch / "out", "key", IfTaken::kRefuse, overtaken), InputError);
  CHECK(contents_under(scratch.path()) == Contents{{"out/key", "quick"}});
}

TEST_CASE("publishing a file keeps its permissions, and follows a link even to nothing") {
  const Scratch scratch;
  fs::create_symlink("real", scratch / "link");
  publish_file(scratch / "link", "1");
  fs::permissions(scratch / "real", fs::perms::owner_read | fs::perms::owner_write);
  publish_file(scratch / "link", "2");
  CHECK(fs::is_symlink(scratch / "link"));
  CHECK(read_bytes(scratch / "real", kKiB) == "2");
  CHECK(fs::status(scratch / "real").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

}  // namespace
}  // namespace stagecoach::test
