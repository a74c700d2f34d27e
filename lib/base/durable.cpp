#include "base/durable.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace stagecoach {
namespace {

/// Puts the finished folder `from` in the place of `to` in one step, and removes what was there.
void replace_folder(const fs::path& from, const fs::path& to) {
  sync_folder(from);
  fs::path old = from;
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE) != 0) {
    // Nothing is at `to` yet, or the file system (NFS) cannot exchange: the old folder stays whole until the end.
    old = to.string() + ".replaced";
    if (fs::exists(to)) {
      fs::remove_all(old);
      fs::rename(to, old);
    }
    if (rename(from.c_str(), to.c_str()) != 0) fail_to("write", to);
  }
  sync_folder(folder_of(to));
  fs::remove_all(old);
}

}  // namespace

void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail_to("open", folder);
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  const bool synced = fsync(descriptor) == 0 || errno == EINVAL;
  close(descriptor);
  if (!synced) fail_to("write", folder);
}

void write_atomically(const fs::path& path, std::string_view contents) {
  write_atomically(path, [&](File& file) { file.append(contents); });
}

void write_atomically(const fs::path& path, FunctionRef<void(File&)> fill) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) {
    File device = File::open_to_append(path);
    return fill(device);
  }
  const fs::path target = fs::is_symlink(path, ignored) ? fs::weakly_canonical(path) : path;
  const fs::path draft = fmt::format("{}.{}.partial", target.string(), getpid());
  try {
    File file = File::create(draft);
    fill(file);
    file.sync();
    if (rename(draft.c_str(), target.c_str()) != 0) fail_to("write", path);
  } catch (...) {
    fs::remove(draft, ignored);
    throw;
  }
  sync_folder(folder_of(target));
}

void write_folder_atomically(const fs::path& target, FunctionRef<void(const fs::path&)> fill) {
  const fs::path draft = target.parent_path() / ("." + target.filename().string() + ".unfinished");
  fs::remove_all(draft);
  make_folder(draft);
  try {
    fill(draft);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
  replace_folder(draft, target);
}

}  // namespace stagecoach
