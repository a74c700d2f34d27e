#pragma once

#include "report/step_lines.h"
#include "report/tensorboard.h"
#include "report/trace.h"
#include "snapshot/run_folder.h"
#include "train/batch_sizer.h"
#include "train/setup/job.h"
#include "train/validation_watch.h"

namespace stagecoach {

/// Writes down a launch: the steps' lines, metrics.jsonl, TensorBoard's events, the trace and the reports.
/// Every rank has one. Only rank 0's has the history, and writes.
class Recorder {
 public:
  /// How the launch ended.
  struct Ending {
    bool finished = false;
    /// The step whose weights the worker has.
    size_t weights_step = 0;
    StepSizes sizes;
    double snapshot_seconds = 0;
  };

  /// `job` must outlive it, and so must `folder`, which is null where there is none.
  Recorder(World& world, const Job& job, RunFolder* folder);

  /// The whole run's steps. The last may still gain a validation loss.
  History& history() { return history_; }

  /// Just before the first step, once the history is loaded.
  void begin(const RunState& state);

  // On every rank, around each step's work.
  void start_work();
  void end_work(size_t step, const Worker& worker, const Worker::StepResult& result);

  /// On rank 0: writes out the history's last record.
  void publish_step(const RunState& state, size_t total_steps);

  /// Ends the worker before it writes the reports, so that they cannot raise the peak memory that they give.
  void finish(std::unique_ptr<Worker> worker, const Ending& ending, const RunState& state, const ValidationWatch& watch,
              BatchSizer& sizer);

 private:
  /// Rewrites the `--html` page, if it is a file and that is due.
  void update_page(const RunState& state, size_t total_steps);

  World& world_;
  Console console_;
  const Job& job_;
  RunFolder* folder_;
  History history_;
  StepLines lines_;
  Trace trace_;
  std::optional<TensorBoardLog> tensorboard_;
  RankFigures figures_;
  /// In `steady_seconds`.
  double page_due_ = 0;
  /// The world's counts when the step began.
  double waited_seconds_ = 0;
  size_t sent_bytes_ = 0;
};

}  // namespace stagecoach
