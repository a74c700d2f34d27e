#pragma once

#include <future>

#include "base/draft.h"
#include "formats/model_description.h"
#include "runtime/worker.h"
#include "snapshot/manifest.h"

namespace stagecoach {

// The steps of writing a snapshot into a draft's `folder`, in order.

/// On rank 0: makes the folder, with the records of the first `step` steps.
void begin_snapshot(const fs::path& folder, const fs::path& run, const History& history, size_t step);

/// On each rank: writes and syncs its files, and returns its tensors' checksums. It calls `copied` once the tensors may
/// change again.
std::string write_rank_files(const fs::path& folder, size_t rank, const Worker& worker,
                             const ModelDescription& description, FunctionRef<void()> copied);

/// On rank 0: writes the manifest, from the checksums of every rank.
void seal_snapshot(const fs::path& folder, RunState state, const std::vector<std::string>& checksums);

/// A snapshot that is being written while training goes on. Each rank writes its own tensors from where they lie, which
/// needs no memory, since only the next update changes them. The state and the history are rank 0's.
class SnapshotDraft {
 public:
  /// Every rank makes one. `worker` and `description` must outlive it.
  SnapshotDraft(World& world, const fs::path& run, const Worker& worker, const ModelDescription& description,
                RunState state, const History& history);

  size_t step() const { return state_.progress.step; }
  /// Returns when this rank's tensors may change.
  void await_copy() const { copied_.wait(); }
  /// Whether `commit` would not have to wait for this rank.
  bool written() const { return part_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

  // Every rank calls one of these.
  /// Returns, once the snapshot is whole and synced, how long this rank's part took. It removes no older one.
  double commit();
  void abandon();

 private:
  struct Part {
    std::string checksums;
    double seconds = 0;
  };

  [[noreturn]] void fail(const std::exception& error) const;

  World& world_;
  fs::path run_;
  RunState state_;
  /// Only on rank 0. It must outlive the writer.
  std::unique_ptr<Draft> draft_;
  std::string folder_;
  std::future<void> copied_;
  std::future<Part> part_;
};

}  // namespace stagecoach
