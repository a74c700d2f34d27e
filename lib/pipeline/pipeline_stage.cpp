#include "pipeline/pipeline_stage.h"

#include <utility>

namespace stagecoach {
namespace {

Tensor take(std::optional<Tensor>& slot) { return std::exchange(slot, std::nullopt).value_or(Tensor()); }

std::optional<Tensor> unless_empty(Tensor tensor) {
  return tensor.empty() ? std::nullopt : std::optional(std::move(tensor));
}

void require_shape(const Tensor& tensor, const char* name, const Microbatch& microbatch, size_t cols) {
  if (tensor.rows() != microbatch.sequences.tokens() || tensor.cols() != cols) {
    throw Error("microbatch {} needs its {} to be [{}, {}], not [{}, {}]", microbatch.id, name,
                microbatch.sequences.tokens(), cols, tensor.rows(), tensor.cols());
  }
}

bool is_head(const Layer& layer) { return layer.index() + 1 == layer.spec().layers(); }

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
                    layers.empty() ? RecomputedLayers() : all_block_layers(layers.front()->spec().layers())) {}

LayerContext PipelineStage::context_of(const Microbatch& microbatch) const {
  return {step_, microbatch.sequences, microbatch.labels ? microbatch.labels->tokens() : std::span<const Token>()};
}

void PipelineStage::forward(Microbatch& microbatch, Hook after_segment) const {
  Tensor values = take(microbatch.input);
  require_shape(values, "input", microbatch, layers_.front()->input_width());
  if (is_head(*layers_.back())) require_shape(microbatch.labels.value_or(Tensor()), "labels", microbatch, 1);
  const LayerContext context = context_of(microbatch);
  microbatch.saved.resize(segments_.size());
  microbatch.depth = 0;
  for (size_t index = 0; index < segments_.size(); ++index) {
    const auto [range, checkpointed] = segments_[index];
    SavedSegment& saved = microbatch.saved[index];
    saved = {{layers_.subspan(range.begin - layers_.front()->index(), range.size()), {step_, context.sequences}},
             checkpointed,
             {},
             {}};
    for (size_t layer = 0; layer < range.size(); ++layer) {
      values = saved.segment.layers[layer]->forward(std::move(values), saved.tapes[layer], context);
    }
    microbatch.loss = saved.tapes[0].loss;
    if (step_->training) {
      ++microbatch.depth;
      after_segment();
    } else {
      saved.tapes = {};
    }
  }
  microbatch.output = unless_empty(std::move(values));
  if (!step_->training) microbatch.labels.reset();
}

void PipelineStage::backward(Microbatch& microbatch, Backward extent, Hook before_segment) const {
  if (microbatch.depth != segments_.size()) {
    throw Error("microbatch {} has had no forward on this stage", microbatch.id);
  }
  Tensor grad = take(microbatch.grad_output);
  if (!is_head(*layers_.back())) require_shape(grad, "grad_output", microbatch, layers_.back()->spec().width);
  const LayerContext context = context_of(microbatch);
  for (; microbatch.depth > 0; --microbatch.depth) {
    SavedSegment& saved = microbatch.saved[microbatch.depth - 1];
    const bool weights_now = extent == Backward::kWhole || saved.checkpoint;
    before_segment();
    if (saved.checkpoint) {
      throw CheckpointError("layer {} of microbatch {} was cleared and not recomputed", saved.checkpoint->layer_index,
                            microbatch.id);
    }
    for (size_t index = saved.segment.layers.size(); index-- > 0;) {
      Layer& layer = *saved.segment.layers[index];
      grad = layer.backward_input(std::move(grad), saved.tapes[index], context);
      if (is_head(layer)) microbatch.loss = saved.tapes[index].loss;
      if (weights_now) layer.backward_weight(saved.tapes[index], context);
    }
  }
  microbatch.grad_input = unless_empty(std::move(grad));
  microbatch.labels.reset();
}

void PipelineStage::backward_weight(Microbatch& microbatch) const {
  for (SavedSegment& saved : microbatch.saved) {
    for (size_t index = 0; index < saved.segment.layers.size(); ++index) {
      saved.segment.layers[index]->backward_weight(saved.tapes[index], context_of(microbatch));
    }
  }
}

void PipelineStage::recompute(SavedSegment& saved) const {
  if (!saved.checkpoint) return;
  const size_t layer = saved.checkpoint->layer_index;
  if (layer < layers_.front()->index() || layer > layers_.back()->index()) {
    throw CheckpointError("layer {} is not on the stage that was asked to recompute it", layer);
  }
  std::move(saved.checkpoint->activations).recompute_into(saved.tapes);
  saved.checkpoint.reset();
}

}  // namespace stagecoach
