#pragma once

#include <mutex>

#include "base/draft.h"
#include "formats/model_description.h"
#include "runtime/worker.h"
#include "snapshot/manifest.h"
#include "snapshot/run_folder.h"

namespace stagecoach {

/// Saves the last whole step when a launcher ends the job. `mpirun` leaves about a second, too little to finish a step,
/// so each rank writes its tensors while that step goes on. They meet through the shared folder, not through MPI.
///
/// A rank that has had the signal stops at its next `offer`. No rank can update before all have begun the step, so
/// they come to rest at one step, and each writes at most one other on the way.
class Rescue {
 public:
  /// Every rank makes one. All the references must outlive it, and `history` may change only while nothing is offered.
  /// `folder` is null on all ranks but 0.
  Rescue(World& world, const SaveSettings& settings, const RunFolder* folder, const Worker& worker,
         const ModelDescription& description, const History& history);
  ~Rescue();

  /// The worker's tensors are those of `state`, and stay so until `withdraw`. Without a state there is nothing to save
  /// for now. It never returns once the job is ending.
  void offer(std::optional<RunState> state);
  /// Waits for any copy of the tensors.
  void withdraw();
  /// No further offer will come.
  void close();

 private:
  void save();
  fs::path folder_for(size_t step) const { return fs::path(draft_path_) / std::to_string(step); }
  void write_own_files(size_t step) const;
  /// On rank 0: gives the snapshot its name if every rank has written its files.
  void try_to_commit(const RunState& state) const;

  World& world_;
  const SaveSettings& settings_;
  const RunFolder* folder_;
  const Worker& worker_;
  const ModelDescription& description_;
  const History& history_;
  std::unique_ptr<Draft> draft_;
  std::string draft_path_;

  std::mutex mutex_;
  std::optional<RunState> offered_;
  bool ending_ = false;
  bool closed_ = false;
};

}  // namespace stagecoach
