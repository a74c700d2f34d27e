#include "snapshot/snapshot_folder.h"

#include <fmt/core.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <map>
#include <regex>

#include "base/hash.h"
#include "base/json.h"
#include "base/publish.h"
#include "base/strings.h"
#include "base/units.h"
#include "snapshot/manifest.h"
#include "snapshot/snapshot_history.h"

namespace stagecoach {
namespace {

constexpr std::string_view kPrefix = "step-";
/// The manifest's name while its snapshot is being removed.
constexpr std::string_view kDiscarded = ".discarded-manifest";

/// Newest first, whatever they hold.
std::vector<fs::path> step_folders(const fs::path& run) {
  std::map<size_t, fs::path, std::greater<>> by_step;
  std::error_code missing;
  for (const fs::path& path : fs::directory_iterator(snapshots_of(run), missing)) {
    const std::optional<size_t> step = step_of_snapshot(path);
    if (step && path == snapshot_path(run, *step)) by_step[*step] = path;
  }
  std::vector<fs::path> folders;
  folders.reserve(by_step.size());
  for (const auto& [step, path] : by_step) folders.push_back(path);
  return folders;
}

/// Removes our files from a snapshot whose manifest has been renamed. NFS cannot remove a folder while `export` reads
/// from it, which is no reason to end the run.
void clear_discarded(const fs::path& snapshot) {
  const Json manifest = Json::parse(read_bytes(snapshot / kDiscarded, kMostJsonFileBytes), nullptr, false);
  const Json listed = manifest.is_object() ? manifest.value("files", Json::object()) : Json::object();
  for (const auto& file : listed.items()) {
    const fs::path path = snapshot / file.key();
    if (fs::is_regular_file(path) && file.value() == file_checksum(path)) remove_own_file(snapshot, file.key());
  }
  const std::regex part(R"(part-\d{5}\.safetensors)");
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(snapshot), {})) {
    if (std::regex_match(path.filename().string(), part)) remove_own_file(snapshot, path.filename());
  }
  for (const fs::path& piece : history_pieces(snapshot)) remove_own_file(snapshot, piece.lexically_relative(snapshot));
  remove_own_file(snapshot, kDiscarded);
  rmdir(snapshot.c_str());
}

}  // namespace

fs::path snapshots_of(const fs::path& run) { return run / "snapshots"; }

fs::path snapshot_path(const fs::path& run, size_t step) {
  return snapshots_of(run) / fmt::format("{}{:08}", kPrefix, step);
}

std::optional<size_t> step_of_snapshot(const fs::path& snapshot) {
  const std::string name = snapshot.filename().string();
  return name.starts_with(kPrefix) ? parse_count(name.substr(kPrefix.size())) : std::nullopt;
}

std::string part_name(size_t rank) { return fmt::format("part-{:05}.safetensors", rank); }

bool is_snapshot(const fs::path& folder) {
  return is_there(folder / kManifestFile) || (is_there(folder / part_name(0)) && !is_there(folder / kDiscarded));
}

std::vector<fs::path> list_snapshots(const fs::path& run) {
  std::vector<fs::path> snapshots = step_folders(run);
  std::erase_if(snapshots, [](const fs::path& folder) { return !is_snapshot(folder); });
  return snapshots;
}

std::unique_ptr<Draft> draft_snapshot(const fs::path& run) {
  return std::make_unique<Draft>(snapshots_of(run), kPrefix);
}

void commit_snapshot(const Draft& draft, const fs::path& folder, const fs::path& run, size_t step) {
  draft.place([&] {
    if (!is_snapshot(snapshot_path(run, step))) move_into_place(draft, folder, snapshot_path(run, step), kManifestFile);
  });
  sync_folder(run);
}

void prune_snapshots(const fs::path& run, size_t keep, std::optional<size_t> best_step) {
  for (std::vector<fs::path> all = list_snapshots(run); all.size() > keep; all.pop_back()) {
    const fs::path& snapshot = all.back();
    // A link is to a copy that someone else made.
    if ((best_step && snapshot == snapshot_path(run, *best_step)) || fs::is_symlink(snapshot)) continue;
    std::error_code no_manifest;
    fs::rename(snapshot / kManifestFile, snapshot / kDiscarded, no_manifest);
    if (no_manifest) File::create(snapshot / kDiscarded);
    clear_discarded(snapshot);
  }
}

void remove_unfinished_snapshots(const fs::path& run) {
  remove_drafts(snapshots_of(run), kPrefix);
  for (const fs::path& folder : step_folders(run)) {
    if (is_there(folder / kDiscarded)) clear_discarded(folder);
  }
}

fs::path set_aside(const fs::path& snapshot) {
  fs::path name = snapshot;
  do {
    name += ".damaged";
  } while (is_there(name));
  fs::rename(snapshot, name);
  return name;
}

std::string lost_best_message(const fs::path& run, size_t best_step, std::string_view problem) {
  std::vector<fs::path> others = list_snapshots(run);
  std::erase(others, snapshot_path(run, best_step));
  const std::string way_out =
      others.empty()
          ? ""
          : fmt::format(", or take the newest weights, which are worse: stagecoach export --from {} --out DIR",
                        shell_quote(others.front().string()));
  return fmt::format("the snapshot of step {}, the best, is lost ({}). Restore {}{}", best_step, problem,
                     snapshot_path(run, best_step).string(), way_out);
}

}  // namespace stagecoach
