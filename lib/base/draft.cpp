#include "base/draft.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <mutex>
#include <set>

#include "base/hash.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// A draft is named .unfinished-HOST-PROCESS-TIME-TARGET, with hashes for the host and the target. No name is used
/// twice, because an NFS client remembers a name after a rename.
struct DraftName {
  std::string host;
  size_t process = 0;
  std::string target;

  static std::optional<DraftName> of(const fs::path& path) {
    const std::string name = path.filename();
    const std::vector<std::string_view> parts = split(name, '-');
    if (parts.size() != 5 || parts[0] != ".unfinished" || !parse_count(parts[3])) return std::nullopt;
    const std::optional<size_t> process = parse_count(parts[2]);
    if (!process) return std::nullopt;
    return DraftName{std::string(parts[1]), *process, std::string(parts[4])};
  }
};

std::string tag_of(const std::string& name) { return to_hex(hash_text(name)); }

void remove_drafts_if(const fs::path& folder, FunctionRef<bool(const DraftName&)> is_left_over) {
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    if (const auto name = DraftName::of(path); name && is_left_over(*name)) fs::remove_all(path, ignored);
  }
}

/// The thread that handles a signal can reach nothing but a global.
struct LiveDrafts {
  std::recursive_mutex mutex;
  std::set<fs::path> paths;
};

LiveDrafts& live_drafts() {
  // Never destroyed, since a signal may come while the process exits.
  static auto* const kDrafts = new LiveDrafts;
  return *kDrafts;
}

}  // namespace

Draft::Draft(const fs::path& folder, const fs::path& target) {
  const std::string host = tag_of(host_name());
  remove_drafts_if(folder, [&](const DraftName& name) {
    return name.host == host && kill(static_cast<pid_t>(name.process), 0) != 0 && errno == ESRCH;
  });
  const std::lock_guard lock(live_drafts().mutex);
  for (auto time = std::chrono::system_clock::now().time_since_epoch().count();; ++time) {
    path_ = folder / fmt::format(".unfinished-{}-{}-{}-{}", host, getpid(), time, tag_of(target.filename()));
    if (live_drafts().paths.insert(path_).second) return;
  }
}

Draft::~Draft() {
  const std::lock_guard lock(live_drafts().mutex);
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  live_drafts().paths.erase(path_);
}

void Draft::place(FunctionRef<void()> rename) const {
  const std::lock_guard lock(live_drafts().mutex);
  rename();
}

bool is_draft(const fs::path& path) { return DraftName::of(path).has_value(); }

void remove_drafts(const fs::path& folder, const fs::path& target) {
  remove_drafts_if(folder, [&](const DraftName& name) { return name.target == tag_of(target.filename()); });
}

void abandon_drafts() {
  live_drafts().mutex.lock();
  for (const fs::path& path : live_drafts().paths) {
    // Under another name, so that a thread that is still writing adds no file to it.
    const fs::path moved = path.string() + "x";
    std::error_code ignored;
    fs::rename(path, moved, ignored);
    fs::remove_all(moved, ignored);
  }
}

}  // namespace stagecoach
