#include "snapshot/snapshot_draft.h"

#include "base/background.h"
#include "base/strings.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "snapshot/snapshot_folder.h"
#include "snapshot/snapshot_history.h"
#include "snapshot/snapshot_tensors.h"

namespace stagecoach {
void begin_snapshot(const fs::path& folder, const fs::path& run, const History& history, size_t step) {
  make_folder(folder);
  const std::vector<fs::path> earlier = list_snapshots(run);
  write_snapshot_history(folder, earlier.empty() ? fs::path() : earlier.front(), history, step);
}

std::string write_rank_files(const fs::path& folder, size_t rank, const Worker& worker,
                             const ModelDescription& description, FunctionRef<void()> copied) {
  std::string checksums = write_snapshot_part(folder / part_name(rank), worker.layers(), worker.optimizer(), copied);
  if (rank == 0) {
    make_folder(folder / "model");
    description.write(folder / "model", Dtype::kF32);
  }
  return checksums;
}

void seal_snapshot(const fs::path& folder, RunState state, const std::vector<std::string>& checksums) {
  Manifest manifest{std::move(state), {}, {}};
  for (size_t rank = 0; rank < checksums.size(); ++rank) {
    for (const std::string_view line : split(checksums[rank], '\n')) {
      const std::vector<std::string_view> words = split(line, ' ');
      if (words.size() == 2) manifest.tensors[std::string(words[0])] = {part_name(rank), std::string(words[1])};
    }
  }
  manifest.write(folder);
}

SnapshotDraft::SnapshotDraft(World& world, const fs::path& run, const Worker& worker,
                             const ModelDescription& description, RunState state, const History& history)
    : world_(world), run_(run), state_(std::move(state)) {
  try {
    if (world.is_root()) {
      draft_ = draft_snapshot(run);
      folder_ = draft_->path();
      begin_snapshot(folder_, run, history, step());
    }
  } catch (const std::exception& error) {
    fail(error);
  }
  broadcast_list(world, folder_, {"the start of a snapshot"});
  std::promise<void> copying;
  copied_ = copying.get_future();
  part_ = in_background(
      [&worker, &description, folder = fs::path(folder_), rank = world.rank(), copying = std::move(copying)]() mutable {
        // If writing fails, the end of this promise wakes the rank.
        std::promise<void> copy = std::move(copying);
        const Stopwatch watch;
        std::string checksums = write_rank_files(folder, rank, worker, description, [&] { copy.set_value(); });
        return Part{std::move(checksums), watch.seconds()};
      });
}

void SnapshotDraft::fail(const std::exception& error) const {
  // On a full disk, the pieces would be in the way of everything else.
  std::error_code ignored;
  if (!folder_.empty()) fs::remove(fs::path(folder_) / part_name(world_.rank()), ignored);
  throw Error("the snapshot could not be saved, and any earlier one is untouched: {}", error.what());
}

double SnapshotDraft::commit() {
  Part mine;
  try {
    mine = part_.get();
    const std::vector<std::string> parts = gather_lists(world_, mine.checksums, {"its part of a snapshot"});
    if (world_.is_root()) {
      seal_snapshot(folder_, state_, parts);
      commit_snapshot(*draft_, folder_, run_, step());
    }
  } catch (const std::exception& error) {
    fail(error);
  }
  barrier(world_, {"the end of a snapshot"});
  return mine.seconds;
}

void SnapshotDraft::abandon() {
  part_.wait();
  barrier(world_, {"the end of a snapshot"});
  draft_.reset();
}

}  // namespace stagecoach
