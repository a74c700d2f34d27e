#pragma once

#include "formats/adapter_base.h"
#include "report/report.h"
#include "report/tensorboard.h"
#include "report/trace.h"
#include "train/batch_loader.h"
#include "train/batch_sizer.h"
#include "train/saving/rescue.h"
#include "train/saving/run_folder.h"
#include "train/saving/snapshot_draft.h"
#include "train/saving/snapshot_keeper.h"
#include "train/saving/snapshots.h"
#include "train/setup/job.h"
#include "train/stopping.h"
#include "train/validation_watch.h"

namespace stagecoach {

/// One launch of a training run, on every rank. Rank 0 also keeps the records and takes the decisions.
class Trainer {
 public:
  /// Checks the job, plans it, and loads the weights and any snapshot. `launch` has run since the process started.
  Trainer(World& world, Settings settings, Stopwatch launch = {});

  void run();

 private:
  /// What rank 0 decides after a step.
  struct Decision {
    size_t size = 0;
    bool save = false;
    StopCause stop = StopCause::kNone;
    /// Every rank has written its part of the draft.
    bool commit = false;
  };
  /// What each rank tells it.
  struct RankStats {
    double memory_usage = 0;
    double busy_seconds = 0;
    StopCause signalled = StopCause::kNone;
    bool written = false;
  };

  void begin();
  void measure_references();
  bool finished() const { return length_.finished(state_.progress) || watch_.out_of_patience(); }
  /// After a snapshot has been loaded.
  void carry_on(size_t planned_steps);
  StepRecord take_step();
  Decision judge(const StepRecord& record);
  bool validation_due() const;
  /// Validates the last step's weights, and records their loss.
  double validate_step();
  /// Lets a signal's rescue save the weights as they now are.
  void offer_state();
  double validate();
  void resize(size_t size);
  /// Brings `state_` up to date, for a snapshot.
  const RunState& current_state();
  void start_saving();
  /// Gives the draft its name, if there is one. Its weights must have given a finite loss.
  void commit_draft();
  void finish(StopCause stop);
  /// Loads the weights of that step. If its snapshot is lost, it keeps the last weights and returns why.
  std::string return_to_best(size_t best);
  /// On rank 0: fails, unless the run's model already has the weights of that step.
  void answer_for_lost_best(size_t best, std::string_view problem) const;
  void say_where_saved() const;
  /// Also ends the worker.
  void publish_report(size_t weights_step);
  /// Ends the run unless the weights as they now are give a finite loss: an update may ruin them.
  void try_weights();
  void require_finite(double value, std::string_view what);

  World& world_;
  Console console_;
  /// Only on rank 0, and not with `--no-save`.
  std::optional<RunFolder> folder_;
  Job job_;
  TrainingLength length_;
  BatchSizer sizer_;
  ModelDescription description_;
  Timekeeper clock_;
  BatchLoader loader_;
  std::unique_ptr<Worker> worker_;
  Trace trace_;
  SnapshotKeeper keeper_;
  ValidationWatch watch_;
  std::optional<TensorBoardLog> tensorboard_;
  Stopwatch launch_;
  double earlier_seconds_ = 0;

  StepSizes sizes_;
  RunState state_;
  /// For LoRA, on rank 0: the base as it was when it was loaded.
  AdapterBase base_;
  History history_;
  std::vector<RankStats> rank_stats_;
  RankFigures figures_;
  /// Where the last batch began, and whether the weights have been tried since their last update.
  size_t last_position_ = 0;
  bool tried_ = false;

  struct Saving {
    std::unique_ptr<SnapshotDraft> draft;
    /// The best step when it began, and how long training has stood still for it.
    size_t best_step = 0;
    double stalled_seconds = 0;
    /// A step has gone well from its weights.
    bool approved = false;
  };
  Saving saving_;
  /// From the first step of a launch on. It must end before what it saves.
  std::unique_ptr<Rescue> rescue_;
};

}  // namespace stagecoach
