#include "snapshot/run_folder.h"

#include <fmt/chrono.h>

#include <array>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/json.h"
#include "base/publish.h"
#include "base/strings.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "hub/file_names.h"
#include "snapshot/snapshot_folder.h"
#include "text/chat_template.h"

namespace stagecoach {
namespace {

using namespace std::chrono_literals;

/// It also marks a folder as ours.
constexpr std::string_view kLockName = ".lock";
constexpr std::string_view kProbeName = "probe";

/// Tries for a while, since the ranks of a job that was just killed, or an NFS cache, may lag.
bool eventually(double seconds, FunctionRef<bool()> attempt) {
  for (const Stopwatch watch; !attempt(); std::this_thread::sleep_for(50ms)) {
    if (watch.seconds() > seconds) return false;
  }
  return true;
}

}  // namespace

RunFolder::RunFolder(const SaveSettings& settings, const ModelSettings& model)
    : folder_(settings.out), resume_(settings.resume) {
  require_writable_folder(folder_, "--out");
  for (const auto& [input, output] :
       {std::pair(fs::path(model.name), "model"), {model.name, "adapter"}, {model.lora_init, "adapter"}}) {
    if (input.empty() || !is_there(input) || !is_within(input, folder_ / output)) continue;
    throw InputError("--out {} would replace {}, which the run starts from. Choose another folder.", folder_.string(),
                     input.string());
  }
  if (is_there(folder_ / kLockName)) lock();
  refuse_to_overwrite();
}

void RunFolder::refuse_to_overwrite() const {
  const bool has_snapshots = !list_snapshots(folder_).empty();
  if (resume_ && has_snapshots) return;
  const bool ours = is_there(folder_ / kLockName);
  const bool has_model = file_in(folder_ / "model", kWeightsFile).has_value();
  if (has_snapshots || (ours && !resume_ && has_model)) {
    throw InputError("--out {} already holds a run. Add --resume to continue it, or choose another folder.",
                     folder_.string());
  }
  for (const std::string_view name : kOutputNames) {
    // What a launch leaves before it has saved anything may be replaced.
    if (!is_there(folder_ / name) || (ours && (name != "model" || !has_model))) continue;
    throw InputError("--out {} already holds {}{}, which would be overwritten. Choose another folder.",
                     folder_.string(), name, resume_ ? " but no snapshot to resume from" : "");
  }
}

void RunFolder::lock() {
  if (eventually(3, [&] { return (lock_ = File::try_lock(folder_ / kLockName)).has_value(); })) return;
  throw InputError("--out {} is in use by another job. Wait for it to end, or choose another folder.",
                   folder_.string());
}

void RunFolder::claim() {
  if (!lock_) {
    make_folder(folder_);
    lock();
    // Another job may have come and gone since the first look.
    refuse_to_overwrite();
  }
  remove_leftovers();
}

void RunFolder::remove_leftovers() const {
  remove_unfinished_snapshots(folder_);
  remove_drafts(folder_, kProbeName);
  for (const std::string_view name : kOutputNames) {
    remove_drafts(folder_, name);
    remove_drafts(folder_ / name, name);
  }
}

void RunFolder::begin(const History& history, const RunOutline& outline) {
  const std::string text =
      dump_json({{"model", outline.model}, {"planned_steps", outline.planned_steps}, {"settings", outline.settings}}) +
      "\n";
  // In place, since the lock is on this very file.
  if (lock_) lock_->write(0, std::as_bytes(std::span(text)));
  fs::resize_file(folder_ / kLockName, text.size());
  set_status(RunStatus::kRunning);
  publish_file(folder_ / "metrics.jsonl", [&](File& file) { write_history(file, history); });
  metrics_ = File::open_to_append(folder_ / "metrics.jsonl");
}

void RunFolder::add_metrics(const StepRecord& record) { metrics_.value().append(to_json_line(record) + "\n"); }

void set_run_status(const fs::path& run, RunStatus status) {
  constexpr std::array kWords{"running\n", "stopped\n", "paused\n", "finished\n", "failed\n"};
  publish_file(run / "status", kWords.at(static_cast<size_t>(status)));
}

std::string read_run_status(const fs::path& run) {
  return is_there(run / "status") ? std::string(trim(read_bytes(run / "status", kKiB))) : "";
}

bool has_stop_file(const fs::path& run) { return is_there(run / "STOP"); }

std::optional<RunOutline> read_run_outline(const fs::path& run) {
  if (!is_there(run / kLockName)) return std::nullopt;
  try {
    const Json outline = Json::parse(read_bytes(run / kLockName, kMiB));
    return RunOutline{outline.at("model"), outline.at("planned_steps"), outline.at("settings")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::optional<bool> is_run_alive(const fs::path& run) {
  return is_there(run / kLockName) ? File::is_locked(run / kLockName) : false;
}

bool is_run_folder(const fs::path& folder) {
  return is_there(folder / kLockName) || is_there(folder / "metrics.jsonl") || !list_snapshots(folder).empty();
}

void RunFolder::remove_stop_file() const { fs::remove(folder_ / "STOP"); }

fs::path new_run_folder() {
  std::random_device random;
  return fmt::format("runs/{:%Y-%m-%d-%H%M%S}-{:06x}", fmt::gmtime(local_clock()), random() & 0xffffff);
}

void require_shared_folder(World& world, const fs::path& folder) {
  if (world.size() == 1) return;
  constexpr Purpose kPurpose{"the check of --out"};
  const std::unique_ptr<Draft> probe = world.is_root() ? std::make_unique<Draft>(folder, kProbeName) : nullptr;
  std::string name = probe ? probe->path().filename() : "";
  if (probe) File::create(probe->path()).sync();
  broadcast_list(world, name, kPurpose);
  if (!eventually(5, [&] { return is_there(folder / name); })) {
    throw InputError(
        "--out {} is not the folder that rank 0 sees. Snapshots need a file system that all hosts share: "
        "move it there, or do without them with --save-every 0.",
        folder.string());
  }
  require_writable_folder(folder, "--out");
  barrier(world, kPurpose);
}

}  // namespace stagecoach
