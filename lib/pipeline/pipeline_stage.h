#pragma once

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

  /// F: from `input` to `output`. In training, the hook may clear the segment that has just run.
  void forward(
      Microbatch& microbatch, Hook after_segment = [] {}) const;
  /// B or I: from `grad_output` to `grad_input`. The hook must recompute the next segment if it was cleared. Such a
  /// segment does its W at once, as holding its activations would defeat the checkpoint.
  void backward(
      Microbatch& microbatch, Backward extent = Backward::kWhole, Hook before_segment = [] {}) const;
  /// W, after I.
  void backward_weight(Microbatch& microbatch) const;

  /// Turns a segment's checkpoint back into its tapes.
  void recompute(SavedSegment& saved) const;

  struct Segment {
    /// In the model.
    Range layers;
    bool checkpointed;
  };
  std::span<const Segment> segments() const { return segments_; }

 private:
  const ModelSpec& spec() const { return layers_.front()->spec(); }
  /// In the model.
  Range range() const { return {layers_.front()->index(), layers_.back()->index() + 1}; }
  LayerContext context_of(Microbatch& microbatch) const;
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
