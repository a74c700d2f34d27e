#include "snapshot/rescue.h"

#include <unistd.h>

#include <thread>

#include "base/console.h"
#include "base/json.h"
#include "base/publish.h"
#include "base/strings.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "snapshot/snapshot_draft.h"
#include "snapshot/snapshot_folder.h"

namespace stagecoach {
namespace {

/// Slurm leaves 30 seconds between SIGTERM and SIGKILL.
constexpr double kMostRescueSeconds = 25;

fs::path checksums_of(const fs::path& folder, size_t rank) { return fmt::format("{}.{}", folder.string(), rank); }

}  // namespace

Rescue::Rescue(World& world, const SaveSettings& settings, const RunFolder* folder, const Worker& worker,
               const ModelDescription& description, const History& history)
    : world_(world),
      settings_(settings),
      folder_(folder),
      worker_(worker),
      description_(description),
      history_(history),
      closed_(!settings.snapshots()) {
  if (world.is_root() && !closed_) {
    draft_ = draft_snapshot(settings.out);
    draft_path_ = draft_->path();
  }
  broadcast_list(world, draft_path_, {"the name of a snapshot"});
  world.on_termination([this] {
    try {
      save();
    } catch (const std::exception& error) {
      Console(true).warn(fmt::format("the last step could not be saved: {}", error.what()));
    }
  });
}

Rescue::~Rescue() { world_.on_termination({}); }

void Rescue::offer(std::optional<RunState> state) {
  std::unique_lock lock(mutex_);
  offered_ = std::move(state);
  if (!ending_) return;
  closed_ = closed_ || !offered_;
  lock.unlock();
  for (;;) pause();
}

void Rescue::withdraw() {
  const std::lock_guard lock(mutex_);
  offered_.reset();
}

void Rescue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

void Rescue::save() {
  if (folder_) folder_->set_status(RunStatus::kStopped);
  const auto is_saved = [&](const RunState& state) {
    return is_snapshot(snapshot_path(settings_.out, state.progress.step));
  };
  std::vector<RunState> written;
  for (const Stopwatch watch; watch.seconds() < kMostRescueSeconds;
       std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    for (const RunState& state : written) {
      if (world_.is_root()) try_to_commit(state);
      if (!is_saved(state)) continue;
      return Console(world_.is_root())
          .say("Saved a snapshot of step {}. Carry on with --out {} --resume.", state.progress.step,
               shell_quote(settings_.out.string()));
    }
    const std::lock_guard lock(mutex_);
    ending_ = true;
    if (closed_ || (offered_ && is_saved(*offered_))) return;
    if (!offered_ || (!written.empty() && written.back().progress.step == offered_->progress.step)) continue;
    // Only rank 0 makes the folder, so that none appears once it has cleared up.
    if (!world_.is_root() && !is_there(folder_for(offered_->progress.step))) continue;
    try {
      write_own_files(offered_->progress.step);
      written.push_back(*offered_);
    } catch (const std::exception&) {
      if (std::ranges::none_of(written, is_saved)) throw;
    }
  }
}

void Rescue::write_own_files(size_t step) const {
  const fs::path folder = folder_for(step);
  if (world_.is_root()) begin_snapshot(folder, settings_.out, history_, step);
  publish_file(checksums_of(folder, world_.rank()),
               write_rank_files(folder, world_.rank(), worker_, description_, [] {}));
}

void Rescue::try_to_commit(const RunState& state) const {
  const fs::path folder = folder_for(state.progress.step);
  std::vector<std::string> checksums;
  for (size_t rank = 0; rank < world_.size(); ++rank) {
    if (!is_there(checksums_of(folder, rank))) return;
    checksums.push_back(read_bytes(checksums_of(folder, rank), kMostJsonFileBytes));
  }
  seal_snapshot(folder, state, checksums);
  commit_snapshot(*draft_, folder, settings_.out, state.progress.step);
}

}  // namespace stagecoach
