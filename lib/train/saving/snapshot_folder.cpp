#include "train/saving/snapshot_folder.h"

#include <fmt/core.h>

#include <chrono>
#include <map>

#include "base/durable.h"
#include "base/units.h"

namespace stagecoach {
namespace {

constexpr std::string_view kPrefix = "step-";
constexpr std::string_view kUnfinished = ".unfinished-";

fs::path snapshots_of(const fs::path& run) { return run / "snapshots"; }

fs::path unused_name(const fs::path& run) {
  return snapshots_of(run) /
         fmt::format("{}{}", kUnfinished, std::chrono::system_clock::now().time_since_epoch().count());
}

}  // namespace

fs::path snapshot_path(const fs::path& run, size_t step) {
  return snapshots_of(run) / fmt::format("{}{:08}", kPrefix, step);
}

std::vector<fs::path> list_snapshots(const fs::path& run) {
  std::map<size_t, fs::path, std::greater<>> by_step;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(snapshots_of(run), missing)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kPrefix)) continue;
    if (const auto step = parse_count(name.substr(kPrefix.size()))) by_step[*step] = entry.path();
  }
  std::vector<fs::path> snapshots;
  snapshots.reserve(by_step.size());
  for (const auto& [step, path] : by_step) snapshots.push_back(path);
  return snapshots;
}

fs::path start_snapshot(const fs::path& run) {
  fs::path draft = unused_name(run);
  make_folder(draft);
  sync_folder(run);
  return draft;
}

void commit_snapshot(const fs::path& draft, size_t step) {
  const fs::path folder = draft.parent_path();
  sync_folder(draft);
  fs::rename(draft, snapshot_path(folder.parent_path(), step));
  sync_folder(folder);
}

void prune_snapshots(const fs::path& run, size_t keep, std::optional<size_t> best_step) {
  for (std::vector<fs::path> all = list_snapshots(run); all.size() > keep; all.pop_back()) {
    if (best_step && all.back() == snapshot_path(run, *best_step)) continue;
    const fs::path discarded = fmt::format("{}-{}", unused_name(run).string(), all.size());
    fs::rename(all.back(), discarded);
    // NFS cannot remove a folder while `export` reads from it, which is no reason to end the run.
    std::error_code ignored;
    fs::remove_all(discarded, ignored);
  }
}

void remove_unfinished_snapshots(const fs::path& run) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(snapshots_of(run), ignored)) {
    if (entry.path().filename().string().starts_with(kUnfinished)) fs::remove_all(entry.path(), ignored);
  }
}

fs::path set_aside(const fs::path& snapshot) {
  fs::path name = snapshot;
  do {
    name += ".damaged";
  } while (fs::exists(name));
  fs::rename(snapshot, name);
  return name;
}

}  // namespace stagecoach
