#include "hub/cache.h"

#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/publish.h"
#include "base/strings.h"

namespace stagecoach::hub {
namespace {

/// False for a link whose blob has been removed.
bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

Cache::Cache(const fs::path& root, const ModelId& id)
    : folder_(root / fmt::format("models--{}--{}", id.owner, id.name)),
      locks_(root / ".locks" / folder_.filename()),
      revision_(id.revision) {}

std::optional<std::string> Cache::commit() const {
  if (is_commit(revision_)) return revision_;
  const fs::path ref = folder_ / "refs" / revision_;
  if (!is_file(ref)) return std::nullopt;
  std::string commit(trim(read_bytes(ref, kMiB)));
  if (!is_commit(commit)) return std::nullopt;
  return commit;
}

void Cache::set_commit(std::string_view commit) {
  if (this->commit() == commit) return;
  const fs::path ref = folder_ / "refs" / revision_;
  make_folder(ref.parent_path());
  publish_file(ref, commit);
}

bool Cache::has(std::string_view commit, std::string_view name) const { return is_file(snapshot(commit) / name); }

bool Cache::known_absent(std::string_view commit, std::string_view name) const {
  return is_file(absence_mark(commit, name));
}

void Cache::mark_absent(std::string_view commit, std::string_view name) {
  if (known_absent(commit, name)) return;
  const fs::path mark = absence_mark(commit, name);
  make_folder(mark.parent_path());
  File::create(mark);
}

void Cache::link(std::string_view commit, std::string_view name, std::string_view etag) {
  const fs::path entry = snapshot(commit) / name;
  make_folder(entry.parent_path());
  std::error_code error;
  if (fs::equivalent(entry, blob(etag), error)) return;
  fs::remove(entry, error);
  fs::create_symlink(blob(etag).lexically_relative(entry.parent_path()), entry, error);
  // On a file system without links the snapshot holds the file itself.
  if (error && error != std::errc::file_exists) fs::rename(blob(etag), entry, error);
  if (error && error != std::errc::file_exists) throw Error("cannot write {}: {}.", entry.string(), error.message());
  sync_folder(entry.parent_path());
}

void Cache::prepare_to_write() {
  for (const fs::path& folder : {folder_ / "blobs", folder_ / "snapshots", locks_}) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
    if (error) {
      throw InputError("cannot write to {}: {}. Set HF_HOME or HF_HUB_CACHE to a folder that you can write to.",
                       folder.string(), error.message());
    }
  }
}

}  // namespace stagecoach::hub
