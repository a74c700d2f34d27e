#pragma once

#include "data/batch.h"
#include "pipeline/layout.h"
#include "pipeline/microbatch_manager.h"
#include "pipeline/tied_table.h"
#include "schedules/simulator.h"

namespace stagecoach {

/// One pass of a pipeline over some microbatches of a batch.
struct Pass {
  const Batch& batch;
  /// The schedule's microbatch 0 is the first of these. Its actions for any beyond them are skipped.
  Range microbatches;
  /// If not, the schedule must hold only forwards.
  bool training = true;
  Dropout dropout{};
  /// Whether there may be more microbatches than the schedule has. It is then run for each round of them in turn.
  bool in_rounds = false;
  const Objective* objective = &next_token_objective();
  /// Is told each of this rank's layers as soon as its gradients are done. A tied head's are done only when the pass
  /// is.
  std::function<void(size_t layer)> layer_done{};
  /// Is told the share of the pass that this rank has done, after each action. Once it returns false, the rank only
  /// passes zeros on, so that the others can finish, and the gradients are of no use.
  std::function<bool(double done)> proceed{};
  /// If given, it has the same microbatches as a tree, which is run in their place. The executor puts the tree's prefix
  /// microbatches around the schedule, as `with_prefixes` does, and its pieces into it, as `with_pieces` does.
  const SpanTree* tree = nullptr;
  Readout readout{};
  /// As `StepContext::before_layer`.
  std::function<void(size_t layer)> before_layer{};
};

/// Walks this rank's list of actions. What arrives joins a stage's queues, and each action takes its microbatch from
/// there. It knows no schedule by name.
class Executor {
 public:
  /// How many tensors from other ranks are received ahead of the action that is running.
  static constexpr size_t kLookAhead = 2;
  static constexpr size_t kMostSpans = 40'000;

  /// The pipeline's ranks are consecutive, from `first_rank`. This rank's layers need their weights by `run`.
  Executor(World& world, const Model& model, Layout layout, Workspace workspace, size_t first_rank = 0);

  /// Adds to the gradients those of the batch's mean loss. Returns the sum of the targets' losses on the
  /// last stage's rank, and 0 elsewhere. `schedule` must be valid, with the layout's placement.
  double run(const Schedule& schedule, const Pass& pass);

  /// The last pass's actions, without their waits, in `steady_seconds`. Rounds after `kMostSpans` are left out. Each
  /// piece counts as a microbatch, and prefix microbatches are numbered after the others.
  std::span<const Span> spans() const { return spans_; }
  /// Whether `Pass::proceed` cut the last pass short on this rank.
  bool abandoned() const { return abandoned_; }
  /// The time of all its rounds' actions, less what `Pass::before_layer` waited.
  double busy_seconds() const { return busy_seconds_; }
  /// Microbatches from F to the end of B or W, each of the rank's v stages counting 1/v.
  double peak_in_flight() const { return ratio(peak_in_flight_, stages_.size()); }
  /// For each attention and MLP segment of this rank.
  std::vector<CheckpointLedger> ledgers() const;
  /// Over its stages' queues, in all passes so far.
  QueueFigures forward_queues() const;
  QueueFigures backward_queues() const;

 private:
  struct LocalStage {
    size_t index;
    PipelineStage stage;
    MicrobatchManager manager;

    /// In this round: the last that adds to its gradients.
    const Action* last_gradient = nullptr;
  };
  /// A tensor that an action needs, and the rank that makes it.
  struct Need {
    Address address;
    size_t from;
  };

  /// Some microbatches that one list of actions runs.
  struct Round {
    const Pass& pass;
    /// Of the tree if there is one, and otherwise of the batch.
    Range microbatches;
    /// What the actions call the first, and what `spans` does.
    size_t first_id = 0;
    size_t first_shown = 0;
    /// Whether the gradients are done after it.
    bool last = false;

    Sequences sequences(size_t id) const;
    Range ids() const { return {first_id, first_id + microbatches.size()}; }
  };

  void prepare(const Schedule& schedule, const Pass& pass);
  double run_rounds(const Schedule& schedule, const Pass& pass);
  /// The sum of its microbatches' losses, on the last stage.
  double loss_of(const Round& round);
  void walk(const Schedule& schedule, const Round& round);
  /// Notes a finished action.
  void record(Span span, const Round& round);
  /// Takes the action's place in an abandoned pass.
  void skip(LocalStage& local, const Action& action, const Round& round);
  std::optional<Need> need_of(const Action& action) const;
  TensorShape shape_at(Address address, const Round& round) const;
  /// Puts a tensor in its microbatch, and that in its stage's queue.
  void admit(Address address);
  /// Takes the action's microbatch from its queue, waiting for it to arrive if need be.
  void dequeue(LocalStage& local, const Action& action);
  void forward(LocalStage& local, Microbatch& microbatch, const Round& round);
  void backward(LocalStage& local, Microbatch& microbatch, PipelineStage::Backward extent);

  LocalStage& local_stage(size_t stage) { return *std::ranges::find(stages_, stage, &LocalStage::index); }
  size_t rank_of(size_t stage) const { return first_rank_ + layout_.placement[stage]; }
  bool is_last(size_t stage) const { return stage + 1 == layout_.stages.size(); }

  World& world_;
  const Model& model_;
  Layout layout_;
  size_t first_rank_;
  Mailbox mailbox_;
  TiedTable tied_table_;
  StepContext step_;
  std::vector<LocalStage> stages_;
  /// As `StepContext::continued`.
  std::vector<LayerState> continued_;
  std::vector<Span> spans_;
  /// This rank's actions in the pass, where an I and its W count as one, and how many it has run.
  size_t due_actions_ = 0;
  size_t done_actions_ = 0;
  double busy_seconds_ = 0;
  bool abandoned_ = false;
  size_t in_flight_ = 0;
  size_t peak_in_flight_ = 0;
};

}  // namespace stagecoach
