#include "pipeline/microbatch_manager.h"

namespace stagecoach {

MicrobatchManager::MicrobatchManager(size_t num_microbatches, bool checkpoint_activations)
    : checkpoint_activations_(checkpoint_activations) {
  grow(num_microbatches);
}

void MicrobatchManager::grow(size_t num_microbatches) {
  microbatches_.reserve(num_microbatches);
  while (size() < num_microbatches) microbatches_.emplace_back(size());
  for (MicrobatchQueue* queue : {&forward_queue_, &backward_queue_}) queue->reserve(num_microbatches);
}

size_t MicrobatchManager::checked(size_t id) const {
  if (id >= size()) throw std::out_of_range(fmt::format("there is no microbatch {}: the manager has {}", id, size()));
  return id;
}

void MicrobatchManager::maybe_clear_activation(size_t id) {
  Microbatch& microbatch = get(id);
  if (!checkpoint_activations_) return;
  for (SavedSegment& saved : std::span(microbatch.saved).first(microbatch.depth)) {
    if (saved.may_clear) saved.clear();
  }
}

void MicrobatchManager::maybe_recompute_activation(size_t id, const PipelineStage& stage) {
  Microbatch& microbatch = get(id);
  if (checkpoint_activations_ && microbatch.depth > 0) stage.recompute(microbatch.saved[microbatch.depth - 1]);
}

}  // namespace stagecoach
