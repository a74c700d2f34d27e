#pragma once

#include <future>

#include "model/files/model_description.h"
#include "train/saving/manifest.h"
#include "train/worker.h"

namespace stagecoach {

/// A snapshot that is being written while training goes on. Each rank writes its own tensors from where they lie, which
/// needs no memory, since only the next update changes them. The state and the history are rank 0's.
class SnapshotDraft {
 public:
  /// Every rank makes one. `worker` and `description` must outlive it.
  SnapshotDraft(World& world, const fs::path& run, const Worker& worker, const ModelDescription& description,
                RunState state, const History& history);

  size_t step() const { return manifest_.state.progress.step; }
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
  std::string folder_;
  Manifest manifest_;
  std::future<void> copied_;
  std::future<Part> part_;
};

}  // namespace stagecoach
