#include "pipeline/pipeline_stage.h"

#include <utility>

namespace stagecoach {
namespace {

Tensor take(std::optional<Tensor>& slot) { return std::exchange(slot, std::nullopt).value_or(Tensor()); }

std::optional<Tensor> unless_empty(Tensor tensor) {
  return tensor.empty() ? std::nullopt : std::optional(std::move(tensor));
}

void require_shape(const Tensor& tensor, const char* name, const Microbatch& microbatch, TensorShape shape) {
  if (tensor.rows() != shape.rows || tensor.cols() != shape.cols) {
    throw Error("microbatch {} needs its {} to be [{}, {}], not [{}, {}]", microbatch.id, name, shape.rows, shape.cols,
                tensor.rows(), tensor.cols());
  }
}

void add_weight_gradient(Layer& layer, Tape& tape, const LayerContext& context) {
  layer.backward_weight(tape, context);
  if (context.step->layer_done) (*context.step->layer_done)(layer.index());
}

}  // namespace

PipelineStage::PipelineStage(Layers layers, const StepContext& step, const RecomputedLayers& recomputed)
    : layers_(layers), step_(&step) {
  if (layers.empty()) throw Error("a stage needs at least one layer");
  const size_t end = layers.back()->index() + 1;
  for (size_t layer = layers.front()->index(); layer < end; layer = segments_.back().layers.end) {
    segments_.push_back({segment_at(layer, end, recomputed), recomputed[layer]});
  }
}

PipelineStage::PipelineStage(Layers layers, const StepContext& step)
    : PipelineStage(layers, step,
                    layers.empty()
                        ? RecomputedLayers()
                        : all_block_layers(layers.front()->spec().layers(), layers.front()->options().head_slices)) {}

LayerContext PipelineStage::context_of(Microbatch& microbatch) const {
  return {step_,
          microbatch.sequences,
          microbatch.labels ? microbatch.labels->tokens() : std::span<const Token>(),
          {},
          &microbatch.carried};
}

void PipelineStage::forward(Microbatch& microbatch, Hook after_segment) const {
  Tensor values = take_input(microbatch);
  for (size_t index = 0; index < segments_.size(); ++index) {
    values = forward_segment(microbatch, index, std::move(values));

    if (step_->training) after_segment();
  }
  microbatch.output = unless_empty(microbatch.carried.joined(step_->workspace, spec(), range().end,
                                                             CarriedTensors::Part::kValues, std::move(values)));
  microbatch.carried.keep_for(spec(), step_->training ? range() : Range());
}

void PipelineStage::backward(Microbatch& microbatch, Backward extent, Hook before_segment) const {
  Tensor grad = take_gradient(microbatch);
  while (microbatch.depth > 0) {
    const bool with_weights = extent == Backward::kWhole || microbatch.saved[microbatch.depth - 1].checkpoint;
    before_segment();
    grad = backward_segment(microbatch, std::move(grad), with_weights);
  }
  microbatch.grad_input = unless_empty(microbatch.carried.joined(step_->workspace, spec(), range().begin,
                                                                 CarriedTensors::Part::kGradients, std::move(grad)));
  microbatch.carried.keep_for(spec(), {});
}

Tensor PipelineStage::take_input(Microbatch& microbatch) const {
  Tensor values = take(microbatch.input);
  require_shape(values, "input", microbatch, layers_.front()->edge_before(microbatch.sequences));
  if (layers_.back()->is_head() && !microbatch.sequences.tree) {
    require_shape(microbatch.labels.value_or(Tensor()), "labels", microbatch, {microbatch.sequences.tokens(), 1});
  }
  microbatch.saved.resize(segments_.size());
  microbatch.depth = 0;
  return microbatch.carried.split(step_->workspace, spec(), range().begin, CarriedTensors::Part::kValues,
                                  std::move(values));
}

Tensor PipelineStage::take_gradient(Microbatch& microbatch) const {
  if (microbatch.depth != segments_.size()) {
    throw Error("microbatch {} has had no forward on this stage", microbatch.id);
  }
  Tensor grad = take(microbatch.grad_output);
  if (const Layer& last = *layers_.back(); !last.is_last()) {
    require_shape(grad, "grad_output", microbatch, last.edge_after(microbatch.sequences));
  }
  return microbatch.carried.split(step_->workspace, spec(), range().end, CarriedTensors::Part::kGradients,
                                  std::move(grad));
}

Tensor PipelineStage::forward_segment(Microbatch& microbatch, size_t index, Tensor values) const {
  const Range range = segments_[index].layers;
  const LayerContext context = context_of(microbatch);
  SavedSegment& saved = microbatch.saved[index];
  saved.segment = {layers_.subspan(range.begin - layers_.front()->index(), range.size()), context};
  saved.may_clear = segments_[index].checkpointed;
  saved.in_ledger = false;
  saved.checkpoint.reset();
  for (size_t layer = 0; layer < range.size(); ++layer) {
    Tape& tape = saved.tapes[layer];
    tape.clear();
    step_->announce(range.begin + layer);
    values = saved.segment.layers[layer]->forward(std::move(values), tape, context);
    microbatch.loss = std::exchange(tape.loss, 0);
    if (!step_->training) tape.clear();
  }
  if (step_->training) {
    ++microbatch.depth;
  } else if (index + 1 == segments_.size()) {
    microbatch.labels.reset();
  }
  return values;
}

Tensor PipelineStage::backward_segment(Microbatch& microbatch, Tensor grad, bool with_weights) const {
  SavedSegment& saved = microbatch.saved[microbatch.depth - 1];
  if (saved.checkpoint) {
    throw CheckpointError("layer {} of microbatch {} was cleared and not recomputed", saved.checkpoint->layer_index,
                          microbatch.id);
  }
  const LayerContext context = context_of(microbatch);
  for (size_t index = saved.segment.layers.size(); index-- > 0;) {
    Layer& layer = *saved.segment.layers[index];
    step_->announce(layer.index());
    grad = layer.backward_input(std::move(grad), saved.tapes[index], context);
    microbatch.loss += std::exchange(saved.tapes[index].loss, 0);
    if (with_weights) add_weight_gradient(layer, saved.tapes[index], context);
  }
  if (--microbatch.depth == 0) microbatch.labels.reset();
  return grad;
}

void PipelineStage::backward_weight(Microbatch& microbatch) const {
  // Last layer first, as in a B: that is the order in which replicas sum them.
  for (auto saved = microbatch.saved.rbegin(); saved != microbatch.saved.rend(); ++saved) {
    for (size_t index = saved->segment.layers.size(); index-- > 0;) {
      add_weight_gradient(*saved->segment.layers[index], saved->tapes[index], context_of(microbatch));
    }
  }
}

void PipelineStage::recompute(SavedSegment& saved) const {
  if (!saved.checkpoint) return;
  const size_t layer = saved.checkpoint->layer_index;
  if (layer < layers_.front()->index() || layer > layers_.back()->index()) {
    throw CheckpointError("layer {} is not on the stage that was asked to recompute it", layer);
  }
  saved.recompute();
}

}  // namespace stagecoach
