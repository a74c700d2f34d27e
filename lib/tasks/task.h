#pragma once

#include "base/console.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/option.h"
#include "runtime/batch_loader.h"
#include "runtime/step_record.h"
#include "tasks/answer_scores.h"
#include "tasks/recipe.h"

namespace stagecoach {

/// An option that belongs to one task. A resume refuses to change it.
struct TaskOption {
  Option option;
  /// As a snapshot, the report and the model card hold it.
  std::function<std::string()> value;
  /// What a run needs for the option to matter, for the warning when another task is running.
  std::string_view needs{};
};

/// What a task may look at, and change, before any data is read.
struct TaskSetup {
  const ModelSource& model;
  DataOptions& data;
  /// As `--head-slices`.
  std::optional<size_t>& head_slices;
  /// Finds another model, as `--model` would.
  FunctionRef<ModelSource(const std::string& name)> find_model;
};

/// What a task may use once the data is read, while no rank holds any weights yet.
struct Prelude {
  World& world;
  const Console& console;
  const HostSurvey& survey;
  size_t base_bits;
  const SharedData& training;
  const SharedData& validation;
  /// These four are as in a `Preparation`.
  SampleOrder order;
  size_t samples_used;
  fs::path cache_folder;
  FunctionRef<bool()> stops;
};

/// What a task may use before the first step, while the worker has the starting weights.
struct Preparation {
  World& world;
  const Console& console;
  Worker& worker;
  StepSizes sizes;
  const SharedData& training;
  const SharedData& validation;
  /// The order of the training samples, and how many of the first the run will take.
  SampleOrder order;
  size_t samples_used = 0;
  /// Where results may be kept between launches. Empty if nowhere.
  fs::path cache_folder{};
  /// Describes all that the starting model's outputs depend on, to the bit, but for the data. Every rank must call it.
  FunctionRef<std::string()> cache_key;
  /// Whether the launch is to end, in which case the preparation may be left unfinished. Every rank must call it.
  FunctionRef<bool()> stops;
  /// The model's head is new, its other weights are trained ones, and no snapshot is about to replace them.
  bool needs_head = false;
  /// As `--timeout`.
  double timeout_seconds = 0;
};

/// A batch of `data` that a step, or a pass without training, has come to.
struct Turn {
  World& world;
  Worker& worker;
  const SharedData& data;
  const StepSizes& sizes;
  const Batch& batch;
  /// From 1, or 0 outside training.
  size_t step = 0;
};

/// What a step trains on. It lasts until the next one.
struct Lesson {
  const Batch& batch;
  const Objective& objective;
  /// On rank 0: those that count as the step's.
  size_t tokens;
};

/// Some terms of a loss, and their sum.
struct LossSum {
  double sum = 0;
  size_t terms = 0;
};

/// Every rank throws it at once, from a `Turn` that has changed no weight. The run saves, and ends with rank 0's
/// message.
class TaskFailure : public Error {
 public:
  using Error::Error;
};

/// What a task measures over a whole dataset.
struct PassScores {
  Metrics metrics{};
  std::optional<AnswerScores> answers{};
};

/// What a run learns. Each rank has one, and calls the methods that take a `World` in the same order. The defaults are
/// those of next-token prediction.
class Task {
 public:
  virtual ~Task() = default;

  /// For the report.
  virtual std::string_view name() const = 0;
  /// What the model remembers having learnt.
  virtual std::string_view remembered_name() const { return name(); }
  /// Whether it is the task for such data. The first in the table that says so runs, unless an option asks for another.
  virtual bool accepts(DataKind /*kind*/) const { return false; }
  /// That option, if it has one.
  virtual std::string_view asked_by() const { return ""; }
  /// Whether it runs a frozen model of its own, which `--base-bits` then holds too.
  virtual bool has_frozen_model() const { return false; }
  /// Comes before all that follows.
  virtual void set_up(const TaskSetup& /*setup*/) {}
  /// Which head the model gets.
  virtual ModelUse use() const { return ModelUse::kGenerate; }
  /// Unless the model has fewer positions.
  virtual size_t default_seq_len() const { return SIZE_MAX; }
  virtual TaskRecipe recipe(const RecipeInputs& inputs) const { return next_token_recipe(inputs); }
  /// They set members of this task.
  virtual std::vector<TaskOption> options() { return {}; }

  /// Completes "Trained ..." in the model card. A resume refuses another, and a validation set must have the same.
  virtual std::string_view method() const { return "to predict tokens"; }
  /// The "Objective" line at the start of a run, if it needs one.
  virtual std::string describe_objective() const { return ""; }

  /// A line for the start of a run, if the user could do better with this data.
  virtual std::string advice(const DataSummary& /*data*/) const { return ""; }

  /// On rank 0: the samples that batches are made of.
  virtual std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& threads) {
    return open_dataset(options, threads);
  }

  /// What it and its metrics will take on rank 0, for so many sequences of both sets and so many steps.
  virtual size_t held_bytes(size_t /*sequences*/, size_t /*steps*/) const { return 0; }
  /// What every rank holds for it beside each token of a batch.
  virtual size_t bytes_per_token() const { return 0; }
  virtual void precede(const Prelude& /*prelude*/) {}
  virtual void prepare(const Preparation& /*preparation*/) {}

  /// For one batch of `data`. It lasts until the next call. `eval` calls it without `prepare`.
  virtual const Objective& objective(World& /*world*/, const SharedData& /*data*/, const Batch& /*batch*/) {
    return next_token_objective();
  }
  /// A task that makes its own sequences from the batch overrides these two.
  virtual Lesson lesson(const Turn& turn) {
    return {turn.batch, objective(turn.world, turn.data, turn.batch), turn.batch.tokens.size()};
  }
  virtual LossSum measure(const Turn& turn) {
    const Objective& loss = objective(turn.world, turn.data, turn.batch);
    return {turn.worker.evaluate(turn.batch, loss), loss.terms(turn.batch.sequences(), turn.batch.targets())};
  }
  /// Of the batch that has just had its turn, each as a mean over its samples. Only rank 0's result counts.
  virtual Metrics metrics(World& /*world*/) { return {}; }
  /// On rank 0: some of what the model wrote in the last step, for the reports.
  virtual std::vector<ShownAnswer> shown_answers() const { return {}; }

  /// Around a pass over all of `data` without training, for figures that are no mean over batches. Only rank 0's result
  /// counts.
  virtual void begin_pass(const SharedData& /*data*/) {}
  virtual PassScores end_pass(const Workspace& /*workspace*/) { return {}; }
};

}  // namespace stagecoach
