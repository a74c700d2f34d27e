#pragma once

#include "memory/checkpointer.h"
#include "memory/segments.h"
#include "pipeline/microbatch.h"

namespace stagecoach {

/// A run of layers. It works a segment at a time, so that only one checkpointed segment's activations ever exist.
class PipelineStage {
 public:
  using Hook = FunctionRef<void()>;
  enum class Backward { kWhole, kInputOnly };

  /// The layers and `step` must outlive the stage. Only layers in `recomputed` can be cleared.
  PipelineStage(Layers layers, const StepContext& step, const RecomputedLayers& recomputed);
  /// Any block can be cleared.
  PipelineStage(Layers layers, const StepContext& step);

  /// For the checkpoints of all its microbatches.
  Checkpointer make_checkpointer() const;

  /// F: from `input` to `output`.
  void forward(Microbatch& microbatch, Checkpointer& checkpointer) const;
  /// B or I: from `grad_output` to `grad_input`. A checkpointed segment does its W at once, as holding its
  /// activations would defeat the checkpoint.
  void backward(Microbatch& microbatch, Backward extent, Checkpointer& checkpointer) const;
  /// W, after I.
  void backward_weight(Microbatch& microbatch) const;

  // The same for a program that decides on checkpoints itself. The first hook may clear the segment that has just run,
  // and the second must recompute the next if it was cleared.
  void forward(
      Microbatch& microbatch, Hook after_segment = [] {}) const;
  void backward(
      Microbatch& microbatch, Backward extent = Backward::kWhole, Hook before_segment = [] {}) const;
  /// Turns a segment's checkpoint back into its tapes.
  void recompute(SavedSegment& saved) const;

  struct Segment {
    /// In the model.
    Range layers;
    bool checkpointed;
  };
  std::span<const Segment> segments() const { return segments_; }

 private:
  LayerContext context_of(const Microbatch& microbatch) const;
  Tensor take_input(Microbatch& microbatch) const;
  Tensor take_gradient(Microbatch& microbatch) const;
  /// Each runs one segment, and returns what the next needs.
  Tensor forward_segment(Microbatch& microbatch, size_t index, Tensor values) const;
  Tensor backward_segment(Microbatch& microbatch, Tensor grad, bool with_weights) const;

  Layers layers_;
  const StepContext* step_;
  std::vector<Segment> segments_;
};

}  // namespace stagecoach
