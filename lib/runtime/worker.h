#pragma once

#include "cluster/hosts.h"
#include "formats/model_source.h"
#include "pipeline/executor.h"
#include "plan/estimator.h"
#include "runtime/replica_sum.h"

namespace stagecoach {

struct WorkerSettings {
  OptimizerSettings optimizer{};
  double dropout = 0;
  /// Of random weights, and of dropout.
  std::uint64_t seed = 0;
};

/// One rank's slice of the model, and the work on it. Every rank makes the same calls in the same order.
class Worker {
 public:
  struct StepResult {
    double loss = 0;
    /// Before the clip.
    double grad_norm = 0;
    // This rank's own.
    double compute_seconds = 0;
    double optimizer_seconds = 0;

    /// Waiting for the replicas' gradients after the last action, and for their weights of the step before.
    double sum_wait_seconds = 0;
    double gather_wait_seconds = 0;
    size_t sum_messages = 0;
    /// Some rank left the step, so the weights are as before it. The worker cannot train after that.
    bool abandoned = false;
  };

  /// Allocates this rank's layers, and reads or draws their weights. `model` must outlive it.
  Worker(World& world, const ModelSource& source, const Model& model, const Plan& plan, const RankResources& resources,
         const WorkerSettings& settings);
  ~Worker();

  /// `step` counts from 1. The weights stay as they are if the gradient is not finite.
  /// They and the optimizer's state do not change until `before_update` has returned. `proceed` is as in a `Pass`.
  StepResult train(const Batch& batch, const Objective& objective, size_t step, double learning_rate,
                   const std::function<void()>& before_update = {}, std::function<bool(double)> proceed = {});
  /// The sum of the loss's terms.
  double evaluate(const Batch& batch, const Objective& objective);

  /// What the `SequenceHead` gives for every sequence of the batch, or its `pooled` vectors, on every rank.
  Tensor read_out(const Batch& batch, bool pooled = false, Dropout dropout = {});

  /// With replicas, a rank fetches the others' shares of an update during its next pass. To read the weights in another
  /// way, call this first.
  void settle();

  /// Goes back to the weights that the run began with. It cannot train after that.
  void reload(const ModelSource& source, std::uint64_t seed);

  /// Takes the schedule for other sizes, and gives back the memory of the old ones.
  void reschedule(Schedule schedule);

  /// Of all ranks' adapters, or else of the model's own weights. It does not depend on the split.
  std::uint64_t weights_hash(bool adapters);

  std::span<Layer* const> layers() const { return layers_; }
  const Model& model() const { return model_; }
  const Layout& layout() const { return layout_; }
  const Mesh& mesh() const { return mesh_; }
  size_t replica() const { return mesh_.replica_of(world_.rank()); }
  Optimizer& optimizer() { return optimizer_; }
  const Optimizer& optimizer() const { return optimizer_; }
  const Workspace& workspace() const { return workspace_; }
  const Executor& executor() const { return executor_; }
  /// What its budget leaves for activations, none of which are held between passes.
  size_t activation_room() const { return activation_room_; }
  size_t peak_activation_bytes() const { return activations_.peak_bytes_in_use(); }

 private:
  Range my_microbatches(const Batch& batch) const { return share(batch.microbatches(), mesh_.replicas(), replica()); }
  void combine_sums();
  void run_forwards(Pass pass);
  /// Leaves this rank's loss in `sums_`.
  void run(const Schedule& schedule, Pass pass);

  World& world_;
  Mesh mesh_;
  const Model& model_;
  Layout layout_;
  Schedule schedule_;

  Dropout dropout_;
  BufferPool state_;
  BufferPool activations_;
  size_t activation_room_ = 0;
  Workspace workspace_;
  std::vector<Layer*> layers_;
  Optimizer optimizer_;
  Executor executor_;
  /// Only with several replicas.
  std::optional<ReplicaSum> replica_sum_;
  /// In the last pass.
  double gather_wait_seconds_ = 0;
  /// Each layer's squared gradient, each layer's router loss, whether the rank abandoned the step, and the loss. Each
  /// is 0 on all of a pipeline's ranks but one, so the split cannot change their sums.
  std::vector<double> sums_;
  std::vector<double> scratch_;
};

}  // namespace stagecoach
