#include "train/saving/snapshot_draft.h"

#include "base/background.h"
#include "base/strings.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "train/saving/snapshot_folder.h"
#include "train/saving/snapshot_history.h"
#include "train/saving/snapshot_tensors.h"

namespace stagecoach {
namespace {

std::string part_name(size_t rank) { return fmt::format("part-{:05}.safetensors", rank); }

std::vector<const Parameter*> trained_parameters(const Worker& worker) {
  std::vector<const Parameter*> all;
  for (const Layer* layer : worker.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      if (parameter.trainable()) all.push_back(&parameter);
    }
  }
  return all;
}

}  // namespace

SnapshotDraft::SnapshotDraft(World& world, const fs::path& run, const Worker& worker,
                             const ModelDescription& description, RunState state, const History& history)
    : world_(world), manifest_{std::move(state), {}, {}} {
  try {
    if (world.is_root()) {
      folder_ = start_snapshot(run).string();
      const std::vector<fs::path> earlier = list_snapshots(run);
      write_snapshot_history(folder_, earlier.empty() ? fs::path() : earlier.front(), history, step());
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
        std::string checksums =
            write_snapshot_part(folder / part_name(rank), trained_parameters(worker), [&] { copy.set_value(); });
        if (rank == 0) {
          make_folder(folder / "model");
          description.write(folder / "model", Dtype::kF32);
        }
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
    for (size_t rank = 0; rank < parts.size(); ++rank) {
      for (const std::string_view line : split(parts[rank], '\n')) {
        const std::vector<std::string_view> words = split(line, ' ');
        if (words.size() == 2) manifest_.tensors[std::string(words[0])] = {part_name(rank), std::string(words[1])};
      }
    }
    if (world_.is_root()) {
      manifest_.write(folder_);
      commit_snapshot(folder_, step());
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
  std::error_code ignored;
  if (world_.is_root()) fs::remove_all(folder_, ignored);
}

}  // namespace stagecoach
