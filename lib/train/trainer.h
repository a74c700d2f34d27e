#pragma once

#include "infer/scoring.h"
#include "snapshot/manifest.h"
#include "snapshot/recipe.h"
#include "snapshot/run_folder.h"
#include "snapshot/run_model.h"
#include "snapshot/snapshotter.h"
#include "snapshot/timekeeper.h"
#include "train/batch_sizer.h"
#include "train/reporting/recorder.h"
#include "train/setup/job.h"
#include "train/stopping.h"
#include "train/training_length.h"
#include "train/validation_watch.h"

namespace stagecoach {

/// One launch of a training run, on every rank. Rank 0 also takes the decisions.
class Trainer {
 public:
  /// Checks the job, plans it, and loads the weights. `launch` has run since the process started.
  Trainer(World& world, Settings settings, Stopwatch launch = {});

  void run();

 private:
  /// What rank 0 decides after a step.
  struct Decision {
    size_t size = 0;
    bool save = false;
    StopCause stop = StopCause::kNone;
    /// Every rank has written its part of the last snapshot.
    bool commit = false;
  };

  /// What each rank tells it.
  struct RankStats {
    double memory_usage = 0;
    double busy_seconds = 0;
    StopCause signalled = StopCause::kNone;
    bool written = false;
  };

  /// Takes the run's folder, says what the job is, and loads this rank's layers.
  std::unique_ptr<Worker> set_up();
  void begin();
  void save_on_signals();
  /// How many of the first samples the run will take, and where a task may keep what it finds for them.
  size_t samples_used() const;
  fs::path cache_folder() const;
  void precede_task();
  void prepare_task();
  /// `work` returns an optional, which a `TaskFailure` leaves empty.
  template <typename Work>
  std::invoke_result_t<Work> unless_task_fails(const Work& work) {
    try {
      return work();
    } catch (const TaskFailure& failure) {
      interruption_.fail(failure.what());
      return std::nullopt;
    }
  }
  /// After a snapshot has been loaded.
  void carry_on(size_t planned_steps);

  /// False if a stop cut it short, which leaves the run as it was before.
  bool take_step();
  /// Saves the step before.
  void leave_step();
  bool validation_due() const;
  /// Validates the last step's weights, and records their loss. A stop may leave that pending.
  void validate_step();
  std::optional<Evaluation> validate();
  Decision decide(const StepRecord& record);
  void resize(size_t size);
  void finish(StopCause stop);

  bool finished() const { return length_.finished(state_.progress) || watch_.out_of_patience(); }
  size_t best_step() const { return watch_.best_step().value_or(0); }
  /// Brings `state_` up to date, for a snapshot or a report.
  const RunState& current_state();
  /// Ends the run unless the weights as they now are give a finite loss: an update may ruin them.
  void try_weights() { try_weights(sizes_); }
  void try_weights(const StepSizes& sizes);
  void require_finite(double value, std::string_view what);

  World& world_;
  Console console_;
  /// Only on rank 0, and not with `--no-save`.
  std::unique_ptr<RunFolder> folder_;
  const Job job_;
  const SaveSettings& save_;
  Task& task_;
  StepSizes sizes_;
  TrainingLength length_;
  BatchSizer sizer_;
  ValidationWatch watch_;
  Timekeeper clock_;
  Interruption interruption_;
  bool saves_on_signals_ = false;
  BatchLoader loader_;
  RunModel output_;
  Recorder recorder_;
  std::unique_ptr<Worker> worker_;
  Snapshotter snapshots_;

  RunState state_;
  ResumeCheck check_;
  Stopwatch launch_;
  double earlier_seconds_ = 0;
  std::vector<RankStats> rank_stats_;
  /// Where the last batch began, and whether the weights have been tried since their last update.
  size_t last_position_ = 0;
  bool tried_ = false;
  /// The last step that has a snapshot or a draft, or that the launch began at.
  size_t saved_step_ = 0;
};

}  // namespace stagecoach
