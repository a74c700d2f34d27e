#pragma once

#include "pipeline/microbatch_queue.h"
#include "pipeline/pipeline_stage.h"

namespace stagecoach {

/// One stage's microbatches, and the queues of those whose input, or whose gradient, has arrived.
/// Every call that takes an id throws `std::out_of_range`, naming it, if there is no such microbatch.
class MicrobatchManager {
 public:
  MicrobatchManager(size_t num_microbatches, bool checkpoint_activations);

  size_t size() const { return microbatches_.size(); }
  /// Adds microbatches until there are at least so many.
  void grow(size_t num_microbatches);
  Microbatch& get(size_t id) { return microbatches_[checked(id)]; }
  const Microbatch& get(size_t id) const { return microbatches_[checked(id)]; }

  void enqueue_forward(size_t id) { forward_queue_.push(checked(id)); }
  void enqueue_backward(size_t id) { backward_queue_.push(checked(id)); }
  /// First in, first out.
  std::optional<size_t> dequeue_forward() { return forward_queue_.take_first(); }
  std::optional<size_t> dequeue_backward() { return backward_queue_.take_first(); }
  /// In a schedule's order. False if that microbatch has not arrived.
  bool dequeue_forward(size_t id) { return forward_queue_.take(checked(id)); }
  bool dequeue_backward(size_t id) { return backward_queue_.take(checked(id)); }
  const QueueFigures& forward_figures() const { return forward_queue_.figures(); }
  const QueueFigures& backward_figures() const { return backward_queue_.figures(); }

  // A stage's hooks call these, after each segment of a forward and before each segment of a backward.
  /// With checkpointing on, frees all but the input of each segment that has run forward and may be cleared.
  void maybe_clear_activation(size_t id);
  /// With checkpointing on, recomputes the segment that the backward reaches next, if it was cleared.
  void maybe_recompute_activation(size_t id, const PipelineStage& stage);
  /// What those two have seen of each segment, over all microbatches.
  std::span<const CheckpointLedger> ledgers() const { return ledgers_; }

 private:
  size_t checked(size_t id) const;

  std::vector<Microbatch> microbatches_;
  bool checkpoint_activations_;
  std::vector<CheckpointLedger> ledgers_;
  MicrobatchQueue forward_queue_;
  MicrobatchQueue backward_queue_;
};

}  // namespace stagecoach
