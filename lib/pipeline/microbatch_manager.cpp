#include "pipeline/microbatch_manager.h"

#include <utility>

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
  for (size_t segment = 0; segment < microbatch.depth; ++segment) {
    SavedSegment& saved = microbatch.saved[segment];
    if (std::exchange(saved.in_ledger, true)) continue;
    const bool clears = checkpoint_activations_ && saved.may_clear;
    if (clears) saved.clear();

    const Layers layers = saved.segment.layers;
    if (segment == ledgers_.size()) ledgers_.push_back({{layers.front()->index(), layers.back()->index() + 1}, clears});
    ledgers_[segment].hold(saved.bytes());
  }
}

void MicrobatchManager::maybe_recompute_activation(size_t id, const PipelineStage& stage) {
  Microbatch& microbatch = get(id);
  if (microbatch.depth == 0 || !microbatch.saved[microbatch.depth - 1].in_ledger) return;
  SavedSegment& saved = microbatch.saved[microbatch.depth - 1];
  CheckpointLedger& ledger = ledgers_.at(microbatch.depth - 1);
  const CheckpointLedger::Bytes bytes = saved.bytes();
  if (saved.checkpoint) {
    const double made = saved.checkpoint->timestamp;
    const double start = steady_seconds();
    stage.recompute(saved);
    ledger.held_seconds += start - made;
    ledger.recompute_seconds += steady_seconds() - start;
    ++ledger.recomputations;
  }
  ledger.release(bytes);
  saved.in_ledger = false;
}

}  // namespace stagecoach
