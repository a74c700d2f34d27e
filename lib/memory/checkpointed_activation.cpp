#include "memory/checkpointed_activation.h"

#include "base/units.h"

namespace stagecoach {

CheckpointedActivation::CheckpointedActivation(CheckpointSegment segment, Tensor input)
    : segment_(segment), input_(std::move(input)) {
  if (segment_.layers.empty()) throw CheckpointError("a checkpoint's segment has no layers");
  const Layer& first = *segment_.layers.front();
  const Sequences& sequences = segment_.context.sequences;
  const TensorShape shape = first.input_shape(sequences);
  if (input_.empty() || input_.rows() != shape.rows || input_.cols() != shape.cols) {
    throw CheckpointError("a checkpoint at layer {} needs an input of [{}, {}], not [{}, {}]", first.index(),
                          shape.rows, shape.cols, input_.rows(), input_.cols());
  }
  for (const auto& layer : segment_.layers) {
    full_bytes_ += layer->cost({sequences.tokens(), sequences.longest()}).kept_bytes;
  }
  if (full_bytes_ > segment_.budget_bytes) {
    throw CheckpointError("recomputing from layer {} needs {} bytes, but {} are available", first.index(), full_bytes_,
                          segment_.budget_bytes);
  }
}

Tensor CheckpointedActivation::recompute() const {
  Tensor values = input_;
  for (const auto& layer : segment_.layers) {
    Tape tape;
    values = layer->forward(std::move(values), tape, segment_.context);
  }
  return values;
}

void CheckpointedActivation::recompute_into(std::span<Tape> tapes) && {
  const size_t last = segment_.layers.size() - 1;
  Tensor values = std::move(input_);
  for (size_t index = 0; index < last; ++index) {
    values = segment_.layers[index]->forward(std::move(values), tapes[index], segment_.context);
  }
  segment_.layers[last]->record(std::move(values), tapes[last], segment_.context);
}

GradientCheckpoint::GradientCheckpoint(const CheckpointSegment& segment, Tensor input)
    : activations(segment, std::move(input)),
      layer_index(segment.layers.front()->index()),
      timestamp(steady_seconds()),
      memory_usage_mb(ratio(activations.memory_bytes(), kMiB)) {}

}  // namespace stagecoach
